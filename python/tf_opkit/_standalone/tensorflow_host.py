"""What a portable library cannot tell TensorFlow itself: gradients, batches and XLA."""

import ctypes
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import forwardprop
from tensorflow.python.framework import op_def_registry
from tensorflow.python.framework import ops as framework
from tensorflow.python.ops.parallel_for import pfor

from . import gradients, signatures, table, tensorflow_xla
from .portable_op import Op

# Marks a function of ours, from any copy of this file, with what was declared.
_DECLARED = "opkit_declared"


def _is_inexact(tensor: Any) -> bool:
  return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def _values(op: Op, node: Any) -> dict[str, Any]:
  values = {}
  for name, attr in op.signature.attrs.items():
    # In eager mode, TensorFlow's own wrappers record None for a default.
    values[name] = node.get_attr(name)
    if values[name] is None and attr.default:
      values[name] = attr.default[0]
  return values


def _refusing(
  op: Op, name: str, unused: Any, arriving: Sequence[Any]
) -> list[Any]:
  """Returns `arriving`, or an error unless the gradient `unused` is zero.

  TensorFlow gives zeros where none arrives, so only the values tell. XLA leaves out
  assertions, and gets NaN.
  """
  is_zero = tf.reduce_all(tf.equal(unused, 0))
  check = tf.debugging.Assert(is_zero, [gradients.missing(op, name)])
  with tf.control_dependencies([check]):
    factor = tf.where(is_zero, 1.0, float("nan"))
  return [
    x * tf.cast(factor, x.dtype) if _is_inexact(x) else x for x in arriving
  ]


def _gradient(
  op: Op, gradient: gradients.Gradient, module: types.ModuleType
) -> Callable[..., Any]:
  def call(other: Op, given: dict[str, Any]) -> list[Any]:
    function = getattr(module, signatures.function_name(other.name))
    found = function(**{signatures.identifier(k): v for k, v in given.items()})
    outputs = other.signature.outputs
    pairs = zip(outputs, found if outputs[1:] else [found], strict=True)
    return [each if arg.is_list else [each] for arg, each in pairs]

  def function(node: Any, *cotangents: Any) -> list[Any]:
    values, signature = _values(op, node), op.signature
    inputs = gradients.grouped(signature.inputs, values, node.inputs)
    outputs = gradients.grouped(signature.outputs, values, node.outputs)
    arrived = gradients.grouped(signature.outputs, values, cotangents)
    arriving = {
      name: [
        tf.zeros_like(y)
        if x is None or not _is_inexact(y)
        else tf.convert_to_tensor(x)
        for x, y in zip(arrived[name], outputs[name], strict=True)
      ]
      for name in gradient.arriving
    }
    for name in outputs.keys() - arriving.keys():
      for x, y in zip(arrived[name], outputs[name], strict=True):
        if x is not None and _is_inexact(y):
          unused = tf.convert_to_tensor(x)
          arriving = {
            k: _refusing(op, name, unused, v) for k, v in arriving.items()
          }
    saved = inputs | outputs
    for name in op.constants:  # Or a backward function would not know it.
      if (known := tf.get_static_value(saved[name][0])) is not None:
        saved[name] = [known]
    found = gradient.run(call, values | saved, arriving)
    results = []
    for name, tensors in inputs.items():
      for x, y in zip(
        tensors, found.get(name, [None] * len(tensors)), strict=True
      ):
        if y is not None and not tf.TensorSpec(
          x.shape, x.dtype
        ).is_compatible_with(y):
          forms = (f"{t.dtype.name}{t.shape}" for t in (y, x))
          raise ValueError(gradients.misshapen(op, name, *forms))
        results.append(y if _is_inexact(x) else None)
    return results

  return function


def _left_out(op: Op, ops: Mapping[str, Op]) -> str:
  """Says why TensorFlow's forward mode would take a derivative for zero, if so.

  It differentiates the gradient by what arrives, and reads each None as 0.
  """
  if not (first := gradients.of(op, ops)):
    return ""
  for arg in op.signature.inputs:
    allowed = op.signature.attrs[arg.type_attr].allowed if arg.type_attr else ()
    types = [arg.type] if arg.type else allowed or ["float"]
    if arg.name not in first.inputs and any(
      "float" in x or "complex" in x for x in types
    ):
      return gradients.missing(op, arg.name)
  second = gradients.of(first.op, ops)
  for name in first.arriving:
    if not second or f"{name}_grad" not in second.inputs:
      return gradients.missing(first.op, f"{name}_grad")
  return ""


def _no_forward_mode(cause: str, *_: object) -> None:
  raise LookupError(
    f"Forward mode needs the gradient of a whole gradient, but {cause}."
  )


def _on_batch(batch: Any) -> list[Any]:
  batch.stack_inputs()
  node = pfor._create_op(
    batch.op_type,
    [x.t for x in batch.inputs],
    [x.dtype for x in batch.outputs],
    attrs=batch.op.node_def.attr,
  )
  return [pfor.wrap(output, True) for output in node.outputs]


vars(_on_batch)[_DECLARED] = True


def _replace(registry: dict[str, Any], name: str, function: Any) -> None:
  """Adds, replaces or removes an entry, unless it is the user's own."""
  if name not in registry or hasattr(registry[name], _DECLARED):
    registry.pop(name, None)
    registry.update({name: function} if function else {})


def _declare(
  name: str, op: Op, ops: Mapping[str, Op], module: types.ModuleType
) -> Any:
  """Returns the gradient function that it replaced, if that did otherwise."""
  registry = framework._gradient_registry
  is_there = name in registry._registry
  last = registry.lookup(name) if is_there else None
  if is_there and not hasattr(last, _DECLARED):
    return None
  registry._registry.pop(name, None)
  gradient, refusal = gradients.of(op, ops), None
  declared = op.gradient, gradient
  if gradient:
    registry.register(function := _gradient(op, gradient, module), name)
    vars(function)[_DECLARED] = declared
  if cause := _left_out(op, ops):
    refusal = functools.partial(_no_forward_mode, cause)
    vars(refusal)[_DECLARED] = True
  _replace(forwardprop._SPECIAL_CASES, name, refusal)
  return last if getattr(last, _DECLARED, declared) != declared else None


def serve(
  code: ctypes.CDLL,
  module: types.ModuleType,
  adapter: Callable[[str], ctypes.CDLL],
  renamed: Mapping[str, str] | None = None,
) -> dict[str, Any]:
  """Completes the ops of a library that TensorFlow has loaded.

  Args:
    code: The library.
    module: Its ops' functions.
    adapter: Loads one by its name.
    renamed: TensorFlow's name for each op, if not its own.

  Returns:
    By op, each gradient function that an earlier build had declared otherwise.
  """
  ops, replaced = table.ops_of(code), {}
  for op in ops.values():
    name = (renamed or {}).get(op.name, op.name)
    if op_def_registry.get(name) is None:
      continue
    tensorflow_xla.serve(name, op, functools.partial(adapter, "xla"))
    is_batched = op.is_elementwise and not op.is_stateful
    _replace(pfor._pfor_converter_registry, name, is_batched and _on_batch)
    if last := _declare(name, op, ops, module):
      replaced[op.name] = last
  return replaced
