"""Lets both exporters behind `torch.onnx.export` write portable ops."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from ..portable import gradients, onnx_node
from . import imports, torch_arguments, torch_op

# Each op's operator that an export may hold, by the op's name.
operators: dict[str, torch_op.Operator] = {}


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
  if isinstance(value, list | tuple):
    return [_each(convert, item) for item in value]
  return convert(value)


def _attrs(
  operator: torch_op.Operator,
  given: Sequence[Any],
  dtype_of: Callable[[Any], Any],
) -> dict[str, Any]:
  """Returns a call's attrs. `dtype_of` reads an exporter's tensor, or its type."""
  op, named = operator.op, operator.named(given)
  for name in op.signature.given_attrs:
    if op.signature.attrs[name].kind == "type":
      named[name] = _each(dtype_of, named[name])
  for name, rank in op.constants.items():  # They may be computed.
    named[name] = [[] if rank else 0]
  tensors = [
    torch.empty(0, dtype=dtype_of(x), device="meta")
    for x in operator.tensors(named)
  ]
  return operator.check(*operator.arguments(named, tensors))


def _inputs(
  operator: torch_op.Operator, given: Sequence[Any], node: Callable[..., Any]
) -> list[Any]:
  """Returns a node's inputs. `node` adds one of ONNX's own ops, on values or ints."""
  op, named, found = operator.op, operator.named(given), []
  for arg in op.signature.inputs:
    if (rank := op.constants.get(arg.name)) is None:
      found += named[arg.name]
      continue
    (value,) = named[arg.name]
    if isinstance(value, list | tuple):
      parts = [node("Reshape", item, [1]) for item in value]
      value = node("Concat", *parts, axis=0) if parts else []
    if not rank:
      value = node("Squeeze", value)
    to = torch.onnx.TensorProtoDataType.__members__[arg.type.upper()]
    found.append(node("Cast", value, to=int(to)))
  return found


def translation(operator: torch_op.Operator) -> Callable[..., Any]:
  """Returns the operator's entry in a `custom_translation_table`."""
  import numpy as np
  from onnxscript import evaluator, ir

  def dtype_of(value: Any) -> Any:
    dtype = value.dtype if isinstance(value, ir.Value) else value
    return torch_arguments.dtype_of(ir.DataType(dtype).numpy().name)

  def add(node: Any) -> Any:
    recorder: Any = evaluator.default()
    recorder.nodes.append(node)
    return node.outputs

  def builtin(name: str, *inputs: Any, **attrs: Any) -> Any:
    values = [
      x
      if isinstance(x, ir.Value)
      else builtin("Constant", value=ir.tensor(np.array(x, np.int64)))
      for x in inputs
    ]
    return add(ir.node(name, values, attrs))[0]

  def translate(*given: Any) -> Any:
    op, values = operator.op, _attrs(operator, given, dtype_of)
    types = [x for arg in op.signature.outputs for x in arg.types(values)]
    outputs = add(
      ir.node(
        op.name,
        _inputs(operator, given, builtin),
        {onnx_node.ATTR: onnx_node.encode(op.signature, values)},
        domain=onnx_node.domain(op.name),
        num_outputs=len(types),
        version=onnx_node.OPSET,
      )
    )
    for output, name in zip(outputs, types, strict=True):
      output.dtype = ir.DataType.from_numpy(np.dtype(name))
    first, *others = args = op.signature.outputs
    if not others:
      return list(outputs) if first.is_list else outputs[0]
    grouped = gradients.grouped(args, values, outputs)
    return [
      builtin("SequenceConstruct", *grouped[arg.name])
      if arg.is_list
      else grouped[arg.name][0]
      for arg in args
    ]

  return translate


def _unpacked(value: Any) -> Any:
  """Returns the items of a list in TorchScript's graph, or else the value."""
  if value.node().kind() != "prim::ListConstruct":
    return value
  return [_unpacked(item) for item in value.node().inputs()]


def _constant(value: Any) -> Any:
  """Reads a constant of TorchScript's graph, where numbers may be tensors."""
  found = value.toIValue()
  return found.tolist() if isinstance(found, torch.Tensor) else found


def _symbolic(operator: torch_op.Operator, graph: Any, *given: Any) -> Any:
  """Adds an op's node to the graph of the exporter that is based on TorchScript."""

  def dtype_of(value: Any) -> Any:
    if isinstance(value, int):
      return torch.onnx.JitScalarType(value).dtype()
    return value.type().dtype()

  def builtin(name: str, *inputs: Any, **attrs: Any) -> Any:
    values = [
      torch.tensor(x, dtype=torch.int64) if isinstance(x, list) else x
      for x in inputs
    ]
    return graph.op(name, *values, **{f"{k}_i": x for k, x in attrs.items()})

  op, traced = operator.op, graph.original_node
  # Only the traced node still has the attrs as Python's values.
  originals = list(map(_unpacked, traced.inputs()))
  count = len(op.signature.inputs)
  originals[count:] = _each(_constant, originals[count:])
  values = _attrs(operator, originals, dtype_of)
  args = op.signature.outputs
  types = [x for arg in args for x in arg.types(values)]
  made = graph.op(
    f"{onnx_node.domain(op.name)}::{op.name}",
    *_inputs(operator, list(map(_unpacked, given)), builtin),
    outputs=len(types),
    **{f"{onnx_node.ATTR}_s": onnx_node.encode(op.signature, values)},
  )
  outputs = [made] if len(types) == 1 else list(made)
  likes: list[Any] = []
  for arg, output in zip(args, traced.outputs(), strict=True):
    likes += output.uses()[0].user.outputs() if arg.is_list else [output]
  for output, like in zip(outputs, likes, strict=True):
    # The sizes of the trace need not be those of other calls.
    output.setType(like.type().with_sizes([None] * like.type().dim()))
  grouped = gradients.grouped(args, values, outputs)
  return [
    graph.op("prim::ListConstruct", *grouped[arg.name])
    if arg.is_list
    else grouped[arg.name][0]
    for arg in args
  ]


def _register_symbolic(operator: torch_op.Operator) -> None:
  torch.onnx.register_custom_op_symbolic(
    operator.tracked.name(), functools.partial(_symbolic, operator), 9
  )


def _register_translation(operator: torch_op.Operator) -> None:
  from onnxscript import values
  from onnxscript.function_libs.torch_lib import registration

  class Translation(values.TracedOnnxFunction):  # type: ignore[misc]
    # Otherwise each export would parse the function's source, and warn of *given.
    function_ir = SimpleNamespace(domain=torch_op.NAMESPACE)

  opset = values.Opset(torch_op.NAMESPACE, onnx_node.OPSET)
  registration.default_registry.register(
    Translation(opset, translation(operator)), operator.tracked.name()
  )


def serve(operator: torch_op.Operator) -> None:
  """Takes an operator. An op's later schemas cannot be exported."""
  if (name := operator.op.name) not in operators:
    operators[name] = operator
    imports.after("torch.onnx", lambda: _register_symbolic(operator))
    imports.after("onnxscript", lambda: _register_translation(operator))
