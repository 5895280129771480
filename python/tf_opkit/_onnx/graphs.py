"""Completes the portable nodes of an ONNX model, and finds what no runtime can run."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from tf_opkit._runtime.portable import onnx_node
from tf_opkit._runtime.portable.portable_op import Op


def _bodies(graph: Any) -> Iterator[Any]:
  yield graph
  for node in graph.node:
    for attr in node.attribute:
      for body in [attr.g] if attr.HasField("g") else attr.graphs:
        yield from _bodies(body)


def graphs_of(model: Any) -> list[Any]:
  """Returns a model's graph and functions, with their branches and loops."""
  return [x for top in (model.graph, *model.functions) for x in _bodies(top)]


def nodes_of(model: Any) -> list[Any]:
  """Returns every node of a model."""
  return [node for graph in graphs_of(model) for node in graph.node]


def require_runnable(op: Op, values: Mapping[str, Any]) -> None:
  """Raises NotImplementedError unless ONNX Runtime can run an op with those attrs."""
  if cause := onnx_node.obstacle(op, values):
    raise NotImplementedError(f"ONNX Runtime cannot run {op.name}, as {cause}.")


def _declare_outputs(graph: Any, node: Any, op: Op) -> None:
  """ONNX Runtime has no other way to know their types."""
  values = onnx_node.decode(op.signature, node.attribute[0].s.decode())
  require_runnable(op, values)
  types = [x for arg in op.signature.outputs for x in arg.types(values)]
  results = graph.output if isinstance(graph, onnx.GraphProto) else ()
  known = {x.name: x for x in (*graph.value_info, *results)}
  for name, kind in zip(node.output, types, strict=True):
    info = known.get(name) or graph.value_info.add(name=name)
    info.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(
      np.dtype(object if kind == "string" else kind)
    )


def complete(model: Any, ops: Mapping[str, Op]) -> list[Op]:
  """Adds what exporters leave out inside control flow. Returns the ops in use."""
  used, unknown = {}, set()
  for graph in graphs_of(model):
    for node in graph.node:
      if node.domain == onnx_node.domain(node.op_type):
        used[node.domain] = ops[node.op_type]
        _declare_outputs(graph, node, ops[node.op_type])
      elif not (node.domain or onnx.defs.has(node.op_type)):
        unknown.add(node.op_type)
  if unknown:
    raise NotImplementedError(
      f"{model.producer_name} cannot translate {', '.join(sorted(unknown))} to ONNX. "
      "Use other ops, or write a portable op in its place."
    )
  for domain in sorted(used.keys() - {x.domain for x in model.opset_import}):
    model.opset_import.add(domain=domain, version=onnx_node.OPSET)
  return list(used.values())
