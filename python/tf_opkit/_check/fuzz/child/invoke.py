"""Runs a call that is plain data, eagerly or in a graph."""

import functools
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2

from tf_opkit import _tensorflow
from tf_opkit._check.fuzz.child import devices
from tf_opkit._check.fuzz.inputs import calls
from tf_opkit._runtime.opdef import signatures, wrappers

# How an op, or its Python function, refuses a call.
REFUSALS = (
  tf.errors.OpError,
  ValueError,
  TypeError,
  OverflowError,
  MemoryError,
)

Convert = Callable[[calls.Array], tf.Tensor]


@functools.cache
def _function(op: str) -> tuple[Any, Any]:
  op_def = _tensorflow.op_def(op)
  if op_def is None:
    raise ValueError(f"There is no op {op}.")
  module = wrappers.module_of(
    op_def_pb2.OpList(op=[op_def]).SerializeToString(), f"{__name__}.{op}"
  )
  return getattr(module, signatures.function_name(op)), op_def


def fresh_tensor(array: calls.Array) -> tf.Tensor:
  """Returns a tensor in a buffer of TensorFlow's own, which is therefore guarded."""
  return devices.moved(tf.raw_ops.DeepCopy(x=tf.convert_to_tensor(array)))


def _handle(recipe: calls.Arguments, convert: Convert) -> tf.Tensor:
  arguments = recipe["arguments"]
  if any(
    attr.name == "shared_name" for attr in _function(recipe["op"])[1].attr
  ):
    arguments = arguments | {"shared_name": uuid.uuid4().hex}  # A new resource.
  handle = outputs(recipe["op"], arguments, convert)[recipe.get("output", 0)]
  for step in recipe.get("then", ()):
    outputs(step["op"], step["arguments"], convert, handle)
  return (
    tf.stack([handle] * 2)[: recipe["copies"]] if "copies" in recipe else handle
  )


def inputs(
  op: str, arguments: calls.Arguments, convert: Convert, handle: Any = None
) -> calls.Arguments:
  """Returns the arguments, with a tensor from `convert` for each input."""
  names = {arg.name for arg in _function(op)[1].input_arg}

  def tensor(value: Any) -> Any:
    if isinstance(value, list):
      return list(map(tensor, value))
    if isinstance(value, np.ndarray):
      return convert(value)
    if tf.is_tensor(value):
      return value
    return handle if value == calls.SELF else _handle(value, convert)

  return {k: tensor(v) if k in names else v for k, v in arguments.items()}


def result(
  op: str, arguments: calls.Arguments, convert: Convert, handle: Any = None
) -> Any:
  """Calls an op, with `convert` making each input, and returns what it returns."""
  given = inputs(op, arguments, convert, handle)
  with devices.placing(op):
    return _function(op)[0](
      **{signatures.identifier(k): v for k, v in given.items()}
    )


def outputs(
  op: str, arguments: calls.Arguments, convert: Convert, handle: Any = None
) -> list[tf.Tensor]:
  """The same, as a flat list of tensors."""
  return list(
    filter(
      tf.is_tensor, tf.nest.flatten(result(op, arguments, convert, handle))
    )
  )
