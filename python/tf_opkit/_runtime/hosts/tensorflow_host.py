"""Registers what the C API cannot: gradients, vectorizing rules and XLA kernels."""

import contextlib
import ctypes
import functools
import traceback
import types
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..opdef import signatures, wrappers
from ..portable import batches, gradients, table
from ..portable.portable_op import Op
from . import (
  tensorflow_arguments,
  tensorflow_gradients,
  tensorflow_onnx,
  tensorflow_static_shapes,
  tensorflow_xla,
)

# This attribute marks a function as ours, whichever copy of this file made it. It
# holds what the op declared. The first wheels look for another attribute, so they take
# our functions for the user's and leave them in place.
_DECLARED = "opkit_declaration"

# Each use of these has a fallback, for a TensorFlow that lacks the name.
forwardprop = wrappers.private("eager.forwardprop")
framework = wrappers.private("framework.ops")
op_def_registry = wrappers.private("framework.op_def_registry")
pfor = wrappers.private("ops.parallel_for.pfor")

# By op, the declaration of a gradient that was registered through the public API.
_irreplaceable: dict[str, object] = {}


def _no_forward_mode(cause: str, *_: object) -> None:
  raise LookupError(
    f"Forward mode needs the gradient of a whole gradient, but {cause}."
  )


def _refusing_forward_mode(
  name: str, cause: str, gradient: Callable[..., Any]
) -> Callable[..., Any]:
  """Returns a gradient function that raises while forward mode works on that op.

  Forward mode also calls it for another op whose gradient this op is, which is sound.
  """
  home = tf.autodiff.ForwardAccumulator.__module__

  def guarded(*arguments: Any) -> Any:
    for frame, _ in traceback.walk_stack(None):
      if frame.f_globals.get("__name__") == home and any(
        isinstance(x, str) and x == name for x in frame.f_locals.values()
      ):
        _no_forward_mode(cause)
    return gradient(*arguments)

  return guarded


def _on_batch(op: Op, batch: Any) -> list[Any]:
  values = tensorflow_xla.attr_values(op, batch.op.node_def)
  inputs = batches.item_ranks(op, op.signature.inputs, values)
  items = batches.item_ranks(op, op.signature.outputs, values)
  sums = [y for y, x in zip(batch.outputs, items, strict=True) if x is None]
  ranks = [x.shape.rank for x in batch.op.inputs]
  if any(y.consumers() for y in sums) or not batches.can_add_axis(
    inputs, ranks, [x.is_stacked for x in batch.inputs]
  ):
    return list(pfor._fallback_converter(batch))
  # The map may return a sum. If it does not, TensorFlow prunes this loop.
  looped = pfor._fallback_converter(batch) if sums else ()
  batch.stack_inputs([i for i, item in enumerate(inputs) if item is not None])
  # A reload reads the scope. Elementwise has none, as in older SavedModels.
  scope = batches.text(op)
  with tf.name_scope(scope) if scope else contextlib.nullcontext():
    node = pfor._create_op(
      batch.op_type,
      [x.t for x in batch.inputs],
      [x.dtype for x in batch.outputs],
      attrs=batch.op.node_def.attr,
    )
  return [
    looped[i] if items[i] is None else pfor.wrap(y, True)
    for i, y in enumerate(node.outputs)
  ]


def _converter(op: Op) -> Any:
  converter = functools.partial(_on_batch, op)
  vars(converter)[_DECLARED] = True
  return converter if op.batched else None


def _replace(registry: dict[str, Any], name: str, function: Any) -> None:
  """Adds, replaces or removes an entry, unless it is the user's own."""
  if name not in registry or hasattr(registry[name], _DECLARED):
    registry.pop(name, None)
    registry.update({name: function} if function else {})


@functools.cache
def _converters() -> dict[str, Any]:
  """Returns the table of `tf.vectorized_map`. Without an entry, that runs a loop."""
  gone = wrappers.lacks(
    pfor, "_pfor_converter_registry _create_op _fallback_converter wrap"
  )
  if gone:
    feature = "To run a portable op without a loop, tf.vectorized_map"
    tf.get_logger().warning("%s", wrappers.unavailable(feature, gone))
  return {} if gone else pfor._pfor_converter_registry


def _register_once(name: str, function: Any, declared: object) -> None:
  """Registers a gradient through the public API, which cannot replace one."""
  if _irreplaceable.get(name, declared) != declared:
    raise wrappers.unavailable(
      f"Replacing the gradient of {name}",
      f"{framework.__name__}._gradient_registry._registry",
    )
  if function:
    with contextlib.suppress(KeyError):  # It has one already.
      tf.RegisterGradient(name)(function)
      _irreplaceable[name] = declared


def _declare(
  name: str, op: Op, ops: Mapping[str, Op], module: types.ModuleType
) -> Any:
  """Registers a gradient. Returns the one it replaced, if declared differently."""
  registry: Any = getattr(framework, "_gradient_registry", None)
  entries = getattr(registry, "_registry", None)
  is_there = name in (entries or ())
  last = registry.lookup(name) if is_there else None
  if is_there and not hasattr(last, _DECLARED):
    return None
  gradient, refusal = gradients.of(op, ops), None
  declared = op.gradient, gradient, op.no_gradient
  function = tensorflow_gradients.function(op, gradient, module)
  if cause := tensorflow_gradients.forward_mode_obstacle(op, ops):
    refusal = functools.partial(_no_forward_mode, cause)
    vars(refusal)[_DECLARED] = True
  if hasattr(forwardprop, "_SPECIAL_CASES"):
    _replace(forwardprop._SPECIAL_CASES, name, refusal)
  elif function and cause:
    function = _refusing_forward_mode(name, cause, function)
  if function:
    vars(function)[_DECLARED] = declared
  if entries is None:
    _register_once(name, function, declared)
  else:
    entries.pop(name, None)
    if function:
      tf.RegisterGradient(name)(function)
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
    adapter: Loads an adapter, such as "xla".
    renamed: TensorFlow's name for each op, if not its own.

  Returns:
    By op, each gradient function that an earlier build had declared differently.
  """
  ops, replaced = table.ops_of(code), {}
  named = {(renamed or {}).get(op.name, op.name): op for op in ops.values()}
  kernels = tensorflow_xla.registered_kernels(named)
  op_def_of = getattr(op_def_registry, "get", None)
  for name, op in named.items():
    function = getattr(module, signatures.function_name(op.name), None)
    if (op_def_of(name) if op_def_of else function) is None:
      continue
    tensorflow_arguments.serve(op, function)
    tensorflow_static_shapes.serve(op, function)
    tensorflow_xla.serve(name, op, functools.partial(adapter, "xla"), kernels)
    tensorflow_onnx.serve(name)
    _replace(_converters(), name, _converter(op))
    if last := _declare(name, op, ops, module):
      replaced[op.name] = last
  return replaced
