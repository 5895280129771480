"""Lets jax2onnx, which Keras's `export` calls, write portable ops."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..portable import onnx_node
from ..portable.portable_op import Op
from . import imports

# By name. jax2onnx takes one plugin for the primitives of every copy of this file.
ops: dict[str, Op] = vars(sys).setdefault("_opkit_jax_ops", {})


def _joined(context: Any, halves: Any) -> Any:
  """Returns an int64 constant input, which JAX passes as pairs of int32."""
  import onnx_ir as ir

  def node(name: str, *inputs: Any, **attrs: Any) -> Any:
    made = ir.node(name, inputs, attrs)
    made.outputs[0].name = context.fresh_name(name)
    made.outputs[0].dtype = ir.DataType.INT64
    return context.add_node(made).outputs[0]

  def number(value: int) -> Any:
    return node("Constant", value=ir.tensor(np.array(value, np.int64)))

  wide, base = node("Cast", halves, to=int(ir.DataType.INT64)), number(2**32)
  low, high = (node("Gather", wide, number(i), axis=-1) for i in range(2))
  return node("Add", node("Mod", low, base), node("Mul", high, base))


def _lower(_: object, context: Any, equation: Any) -> None:
  import onnx_ir as ir

  kernel = equation.params["kernel"]
  op = ops[kernel.name]
  values = onnx_node.decode_node_def(op.signature, kernel.node)
  args = [arg for arg in op.signature.inputs for _ in arg.types(values)]
  inputs = []
  for arg, variable in zip(args, equation.invars, strict=True):
    value = context.get_value_for_var(variable)
    is_split = arg.name in op.constants and arg.type == "int64"
    inputs.append(_joined(context, value) if is_split else value)
  node = ir.node(
    op.name,
    inputs,
    {onnx_node.ATTR: onnx_node.encode(op.signature, values)},
    domain=onnx_node.domain(op.name),
    outputs=[context.get_value_for_var(x) for x in equation.outvars],
    version=onnx_node.OPSET,
    name=context.fresh_name(op.name),
  )
  context.add_node(node)


@functools.cache
def register() -> None:
  """Gives jax2onnx a plugin for our primitive."""
  from jax2onnx.plugins import plugin_system

  plugin = type(
    "Opkit", (plugin_system.PrimitiveLeafPlugin,), {"lower": _lower}
  )
  plugin_system.register_primitive(jaxpr_primitive="opkit")(plugin)


def serve(loaded: Mapping[str, Op]) -> None:
  """Takes the ops of a library."""
  ops.update(loaded)
  imports.after("jax2onnx", register)
