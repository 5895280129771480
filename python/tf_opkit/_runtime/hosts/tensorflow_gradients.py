"""A portable op's gradient in TensorFlow.

TensorFlow takes None for zero wherever gradients are summed. So None is returned only
for a constant, and what an older library's gradient leaves out raises an error.
"""

import functools
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..portable import functions, gradients
from ..portable.portable_op import Op
from . import tensorflow_shapes


def _is_inexact(tensor: Any) -> bool:
  dtype = tensor.dtype
  return bool(dtype.is_floating or dtype.is_complex)


def _values(op: Op, names: Iterable[str], node: Any) -> dict[str, Any]:
  values = {}
  for name in names:
    attr = op.signature.attrs[name]
    # In eager mode, TensorFlow's own wrappers record None for a default.
    values[name] = value = node.get_attr(name)
    if value is None and attr.default:
      values[name] = attr.default[0]
    elif attr.kind == "shape":  # A graph gives protocol buffers.
      shapes = list(map(tf.TensorShape, value if attr.is_list else [value]))
      values[name] = shapes if attr.is_list else shapes[0]
  return values


def _is_zero(tensor: Any) -> bool:
  """Whether a gradient is surely zero, as TensorFlow makes for an unused output."""
  if tf.is_symbolic_tensor(tensor := tf.convert_to_tensor(tensor)):
    if tensor.op.type == "ZerosLike":
      return True
    tensor = tensor.op.inputs[1] if tensor.op.type == "Fill" else tensor
  value = tf.get_static_value(tensor)
  return value is not None and not np.any(value)


def _is_needed(node: Any, index: int) -> bool:
  """Whether a gradient may be wanted for an input of a node."""
  if not isinstance(node, tf.Operation):  # A tape has recorded the answer.
    return index not in (getattr(node, "skip_input_indices", None) or ())
  waiting, seen = [node.inputs[index]], set()
  while waiting:
    source = (tensor := waiting.pop()).op
    if source in seen or source.type in ("Const", "StopGradient"):
      continue
    if _is_inexact(tensor) or tensor.dtype in (tf.resource, tf.variant):
      if not source.inputs:
        return True
      seen.add(source)
      waiting += source.inputs
  return False


def _gradient(
  op: Op,
  gradient: gradients.Gradient,
  left_out: Sequence[str],
  attrs: Iterable[str],
  module: types.ModuleType,
  node: Any,
  *cotangents: Any,
) -> list[Any]:
  values, signature = _values(op, attrs, node), op.signature
  inputs = gradients.grouped(signature.inputs, values, node.inputs)
  outputs = gradients.grouped(signature.outputs, values, node.outputs)
  arrived = gradients.grouped(signature.outputs, values, cotangents)
  for name in left_out:
    if name in outputs:
      pairs = zip(arrived[name], outputs[name], strict=True)
      lost = [
        x is not None and _is_inexact(y) and not _is_zero(x) for x, y in pairs
      ]
    else:
      places = gradients.grouped(
        signature.inputs, values, range(len(node.inputs))
      )
      lost = [
        _is_inexact(node.inputs[i]) and _is_needed(node, i)
        for i in places[name]
      ]
    if any(lost):
      raise LookupError(
        f"{gradients.missing(op, name)}. With this build, tf.stop_gradient does that."
      )
  arriving = {
    name: [
      tf.zeros_like(y)
      if x is None or not _is_inexact(y)
      else x
      if isinstance(x, tf.Tensor)
      else tf.convert_to_tensor(x)
      for x, y in zip(arrived[name], outputs[name], strict=True)
    ]
    for name in gradient.arriving
  }
  saved = inputs | outputs
  for name in gradient.saved:
    if name in op.no_gradient:  # For higher-order gradients.
      saved[name] = list(map(tf.stop_gradient, saved[name]))
    # Otherwise a backward function would not know a constant input.
    elif name in op.constants and (
      (known := tf.get_static_value(saved[name][0])) is not None
    ):
      saved[name] = [known]
  call = functools.partial(functions.call, module)
  found: Mapping[str, Any] = gradient.run(call, values | saved, arriving)
  found = tensorflow_shapes.fitted(op, gradient, inputs, outputs, found)
  return [
    found[name][i] if name in found and _is_inexact(x) else None
    for name, tensors in inputs.items()
    for i, x in enumerate(tensors)
  ]


def function(
  op: Op, gradient: gradients.Gradient | None, module: types.ModuleType
) -> Callable[..., Any] | None:
  """Returns what to register as an op's gradient. `module` has its library's ops."""
  if gradients.is_constant(op):
    return lambda node, *_: [None] * len(node.inputs)
  if not gradient:
    return None
  left_out = gradients.left_out(op, gradient)
  # Reading a type is slow, and only a list's length needs one.
  has_lists = any(
    x.is_list for x in (*op.signature.inputs, *op.signature.outputs)
  )
  attrs = op.signature.attrs if has_lists else gradient.attrs
  return lambda *given: _gradient(op, gradient, left_out, attrs, module, *given)


def forward_mode_obstacle(op: Op, ops: Mapping[str, Op]) -> str:
  """Says why forward mode would take a derivative for zero, if so.

  It differentiates the gradient with respect to the incoming gradients, and reads
  each None as 0.
  """
  if not (first := gradients.of(op, ops)):
    return ""
  for name in gradients.left_out(op, first):
    return gradients.missing(op, name)
  second = gradients.of(first.op, ops)
  for name in first.arriving.values():
    if not second or name not in second.inputs:
      return gradients.missing(first.op, name)
  return ""
