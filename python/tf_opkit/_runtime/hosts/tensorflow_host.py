"""What a portable library cannot tell TensorFlow itself: gradients, batches and XLA."""

import ctypes
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any

from tensorflow.python.eager import forwardprop
from tensorflow.python.framework import op_def_registry
from tensorflow.python.framework import ops as framework
from tensorflow.python.ops.parallel_for import pfor

from ..opdef import signatures
from ..portable import gradients, table
from ..portable.portable_op import Op
from . import tensorflow_arguments, tensorflow_gradients, tensorflow_xla

# Marks a function of ours, from any copy of this file, with what was declared. The
# first wheels look for another mark, and so leave ours in place of their own.
_DECLARED = "opkit_declaration"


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
  declared = op.gradient, gradient, op.no_gradient
  if function := tensorflow_gradients.function(op, gradient, module):
    registry.register(function, name)
    vars(function)[_DECLARED] = declared
  if cause := tensorflow_gradients.forward_mode_obstacle(op, ops):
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
    function = getattr(module, signatures.function_name(op.name), None)
    tensorflow_arguments.serve(op, function)
    tensorflow_xla.serve(name, op, functools.partial(adapter, "xla"))
    is_batched = op.is_elementwise and not op.is_stateful
    _replace(pfor._pfor_converter_registry, name, is_batched and _on_batch)
    if last := _declare(name, op, ops, module):
      replaced[op.name] = last
  return replaced
