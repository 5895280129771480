"""The form of a portable op's node in an ONNX model. Stored models depend on it.

The node's type is the op's name, in a domain of its own. Its inputs and outputs are
the op's, with each tensor of a list by itself, and the model must give each one's
type. Its one attribute holds all of the op's attrs, as exporters drop or change
ONNX's own: a version, a colon, and a NodeDef in hexadecimal.

tf_ops/portable/onnxruntime reads such nodes.
"""

import contextlib
import struct
from collections.abc import Mapping
from typing import Any

from ..opdef import attrs, specs, wire
from .portable_op import Op

ATTR = "opkit_attrs"
OPSET = 1  # Of each op's domain.
_VERSION = "1:"


def domain(name: str) -> str:
  """Returns an op's domain. Only one library in a session may have each domain."""
  return f"opkit.{name}"


def with_defaults(
  signature: specs.Signature, values: Mapping[str, Any]
) -> dict[str, Any]:
  """Returns a value for each attr, or raises ValueError."""
  declared = signature.attrs.items()
  whole = {k: x.default[0] for k, x in declared if x.default} | dict(values)
  if missing := [name for name in signature.attrs if name not in whole]:
    raise ValueError(f"there is no value for the attr {missing[0]}")
  return whole


def encode(signature: specs.Signature, values: Mapping[str, Any]) -> str:
  """Returns the value of `ATTR`, with the default of each attr that `values` lacks."""
  return _VERSION + signature.node_def(with_defaults(signature, values)).hex()


def node_def(text: str | bytes) -> bytes:
  """Returns the NodeDef in a value of `ATTR`, or raises ValueError."""
  text = text if isinstance(text, str) else text.decode()
  if not text.startswith(_VERSION):
    raise ValueError("its attrs are damaged, or come from a later tf-opkit")
  return bytes.fromhex(text.removeprefix(_VERSION))


def decode(signature: specs.Signature, text: str | bytes) -> dict[str, Any]:
  """Undoes `encode`."""
  return decode_node_def(signature, node_def(text))


def decode_node_def(signature: specs.Signature, data: bytes) -> dict[str, Any]:
  """Returns those of an op's attrs that a serialized NodeDef has."""
  given = {x.text(1): x.message(2) for x in wire.Message(data).messages(5)}
  return {
    k: _value(x, given[k]) for k, x in signature.attrs.items() if k in given
  }


def _value(attr: attrs.Attr, value: wire.Message) -> Any:
  holder = value.message(1) if attr.is_list else value
  with contextlib.suppress(IndexError, struct.error):
    items = _items(attr.kind, holder)
    if not attr.is_list:
      return items[0]
    if value.blobs(1) and (items or not holder.data):
      return items
  kind = f"list({attr.kind})" if attr.is_list else attr.kind
  raise ValueError(f"the model's attr {attr.name} is no {kind}")


def _items(kind: str, value: wire.Message) -> list[Any]:
  """Reads an AttrValue, or its list."""
  if kind == "string":
    return value.blobs(2)
  if kind == "int":
    return value.numbers(3)
  if kind == "float":
    return [x for (x,) in struct.iter_unpack("<f", b"".join(value.blobs(4)))]
  if kind == "bool":
    return list(map(bool, value.numbers(5)))
  if kind == "type":
    return [attrs.TYPE_NAMES[x] for x in value.numbers(6)]
  return [
    None if x.number(3) else tuple(dim.number(1) for dim in x.messages(2))
    for x in value.messages(7)
  ]


def obstacle(op: Op, values: Mapping[str, Any]) -> str:
  """Says why ONNX Runtime cannot run an op with those attrs, if so."""
  signature = op.signature
  if op.entry.obstacle:
    return op.entry.obstacle
  if not any(arg.types(values) for arg in signature.outputs):
    return "it has no output"
  for arg in (*signature.inputs, *signature.outputs):
    for name in arg.types(values):
      if name.startswith(("complex", "q")):
        return f"{arg.name} is of {name}, which ONNX Runtime lacks"
      if name == "string" and not hasattr(op.code, "opkit_use_strings"):
        return "its library is too old for string tensors there. Build it again"
  return ""
