"""Runs shape rules from Python, where TensorFlow gives them no attrs or constants."""

import functools
from typing import Any

import tensorflow as tf

from .. import system
from ..portable import abi, shapes
from ..portable.portable_op import Op
from . import tensorflow_xla


def _encoded(shape: Any) -> list[int] | None:
  if shape.rank is None:
    return None
  return [abi.UNKNOWN if x is None else x for x in shape.as_list()]


def _set_shapes(op: Op, node: Any) -> None:
  values = tensorflow_xla.attr_values(op, node.node_def)
  args = [arg for arg in op.signature.inputs for _ in arg.types(values)]
  constants = {}
  for index, (arg, tensor) in enumerate(zip(args, node.inputs, strict=True)):
    known = tf.get_static_value(tensor) if arg.name in op.constants else None
    if known is not None and known.size <= abi.MAX_RANK:
      constants[index] = known.ravel().tolist()
  inputs = [_encoded(x.shape) for x in node.inputs]
  try:
    found = shapes.infer(op, values, inputs, constants)
  except ValueError as error:
    raise ValueError(f"{op.name}: {error}") from None
  for output, shape in zip(node.outputs, found, strict=True):
    output.set_shape(shape)


def serve(op: Op, function: Any) -> None:
  """Has a function from wrappers.py set the shapes of each node that it makes."""
  call = getattr(function, "_opkit_call", None)
  if call and not system.HAS_WHOLE_SHAPE_RULES:
    call.set_shapes = functools.partial(_set_shapes, op)
