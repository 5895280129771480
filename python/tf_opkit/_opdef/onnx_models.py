"""Reads the nodes of an ONNX model, and writes small models, without `onnx`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tf_opkit._runtime.opdef import specs, wire
from tf_opkit._runtime.portable import onnx_node

# In the order of TensorProto.DataType.
TYPE_NAMES = """unknown float32 uint8 int8 uint16 int16 int32 int64 string bool float16
  float64 uint32 uint64 complex64 complex128 bfloat16""".split()  # noqa: SIM905
# Old enough for ONNX Runtime 1.18.
_IR_VERSION, _OPSET = 8, 17

# Field numbers in onnx.proto.
_GRAPH, _OPSETS, _FUNCTIONS = 7, 8, 25
_NODES, _CONSTANTS, _INPUTS, _OUTPUTS, _INNER = 1, 5, 11, 12, 13
_OP_TYPE, _ATTRS, _DOMAIN = 4, 5, 7
_INT, _TEXT, _SUBGRAPH, _SUBGRAPHS, _KIND = 3, 4, 6, 11, 20


class Node(NamedTuple):
  """A node. It has only those attributes that are ints or strings."""

  type: str
  inputs: Sequence[str]
  outputs: Sequence[str]
  attrs: Mapping[str, int | str] = {}
  domain: str = ""


def node_of(
  signature: specs.Signature,
  values: Mapping[str, Any],
  inputs: Sequence[str],
  outputs: Sequence[str],
) -> Node:
  """Returns a node of a portable op."""
  attrs = {onnx_node.ATTR: onnx_node.encode(signature, values)}
  name = signature.name
  return Node(name, inputs, outputs, attrs, onnx_node.domain(name))


def _serialized(node: Node) -> bytes:
  def attr(name: str, value: int | str) -> bytes:
    field, kind = (_TEXT, 3) if isinstance(value, str) else (_INT, 2)
    return wire.message([(1, name), (field, value), (_KIND, kind)])

  return wire.message(
    [
      *((1, name) for name in node.inputs),
      *((2, name) for name in node.outputs),
      (_OP_TYPE, node.type),
      *((_ATTRS, attr(*item)) for item in node.attrs.items()),
      (_DOMAIN, node.domain),
    ]
  )


def model(
  nodes: Sequence[Node],
  inputs: Sequence[str],
  outputs: Sequence[str],
  types: Mapping[str, str],
) -> bytes:
  """Returns a model whose shapes are unknown. `types` names each tensor's type."""
  graph: list[tuple[int, wire.Value]] = [(2, "opkit")]
  graph += [(_NODES, _serialized(node)) for node in nodes]
  inner = [name for name in types if name not in (*inputs, *outputs)]
  for field, names in (_INPUTS, inputs), (_OUTPUTS, outputs), (_INNER, inner):
    for name in names:
      tensor = wire.message([(1, TYPE_NAMES.index(types[name]))])
      graph += [
        (field, wire.message([(1, name), (2, wire.message([(1, tensor)]))]))
      ]
  opsets = {x.domain: onnx_node.OPSET for x in nodes} | {"": _OPSET}
  return wire.message(
    [
      (1, _IR_VERSION),
      (_GRAPH, wire.message(graph)),
      *((_OPSETS, wire.message(enumerate(x, 1))) for x in opsets.items()),
    ]
  )


def _type_name(number: int) -> str:
  return TYPE_NAMES[number if 0 < number < len(TYPE_NAMES) else 0]


def _walk(
  nodes: Sequence[wire.Message], types: Mapping[str, str]
) -> Iterator[tuple[Node, Mapping[str, str]]]:
  for node in nodes:
    attrs: dict[str, int | str] = {}
    for attr in node.messages(_ATTRS):
      if attr.blobs(_TEXT) or attr.numbers(_INT):
        attrs[attr.text(1)] = attr.text(_TEXT) or attr.number(_INT)
      for graph in attr.messages(_SUBGRAPH) + attr.messages(_SUBGRAPHS):
        yield from _walk_graph(graph, types)
    inputs, outputs = (
      [name.decode(errors="replace") for name in node.blobs(x)] for x in (1, 2)
    )
    domain = node.text(_DOMAIN)
    yield Node(node.text(_OP_TYPE), inputs, outputs, attrs, domain), types


def _declared(infos: Sequence[wire.Message]) -> dict[str, str]:
  return {
    x.text(1): _type_name(x.message(2).message(1).number(1)) for x in infos
  }


def _walk_graph(
  graph: wire.Message, outer: Mapping[str, str]
) -> Iterator[tuple[Node, Mapping[str, str]]]:
  types = dict(outer)
  types |= {
    x.text(8): _type_name(x.number(2)) for x in graph.messages(_CONSTANTS)
  }
  for field in _INNER, _INPUTS, _OUTPUTS:
    types |= _declared(graph.messages(field))
  return _walk(graph.messages(_NODES), types)


def nodes_in(data: bytes) -> list[tuple[Node, Mapping[str, str]]]:
  """Returns each node, even in branches and functions, with the types known there.

  Raises:
    ValueError: The bytes are not a model.
  """
  whole = wire.Message(data)
  if not (whole.number(1) and whole.blobs(_GRAPH) and whole.blobs(_OPSETS)):
    raise ValueError("it has no graph")
  found = list(_walk_graph(whole.message(_GRAPH), {}))
  for function in whole.messages(_FUNCTIONS):
    found += _walk(function.messages(7), _declared(function.messages(12)))
  return found
