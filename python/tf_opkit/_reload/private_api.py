"""Edits TensorFlow's private registries and caches for a reload."""

from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry, ops

from tf_opkit._load import registry


def set_gradient_function(op: str, function: Any) -> None:
  """Registers a gradient, in place of any other."""
  ops._gradient_registry._registry.pop(op, None)
  ops._gradient_registry.register(function, op)


def forget_op_def(op: str) -> None:
  """Makes Python read an op's definition again."""
  op_def_registry._cache.pop(op, None)


def forget_eager_calls(op: str) -> None:
  """Removes the functions in which TensorFlow has wrapped an op to run it eagerly."""
  eager = context.context()
  for name in eager.list_function_names() if registry.has_devices() else ():
    while name.startswith(f"__wrapped__{op}_") and eager.has_function(name):
      eager.remove_function(name)
