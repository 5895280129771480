"""Keras 3 as a host, by way of whichever back end it has."""

import functools
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import keras

from ..portable import functions


def _plain(name: str, value: Any) -> Any:
  if isinstance(value, keras.KerasTensor):
    raise TypeError(
      f"{name} cannot take a keras.Input, or a layer's result on one, by itself. Call "
      "it in the call() of a keras.Layer, and give that layer the input."
    )
  if isinstance(value, list | tuple):
    return [_plain(name, item) for item in value]
  is_variable = isinstance(value, keras.Variable)
  return keras.ops.convert_to_tensor(value) if is_variable else value


def _function(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
  @functools.wraps(function, updated=())
  def call(*arguments: Any, **keywords: Any) -> Any:
    return function(
      *(_plain(name, value) for value in arguments),
      **{key: _plain(name, value) for key, value in keywords.items()},
    )

  return call


def module_of(
  loaders: Mapping[str, Callable[[], types.ModuleType]],
) -> types.ModuleType:
  """Returns a library's functions, given what loads it into each back end."""
  if not hasattr(keras, "ops"):
    raise ImportError(
      f"Portable ops need Keras 3, and this is {keras.__version__}."
    )
  if (backend := keras.backend.backend()) not in loaders:
    raise ImportError(
      f"Portable ops cannot run on Keras's {backend} back end. Set KERAS_BACKEND to "
      f"one of {', '.join(loaders)}."
    )
  return over(loaders[backend]())


@functools.cache
def over(ops: types.ModuleType) -> types.ModuleType:
  """Returns the functions for Keras, given those for its back end."""
  # TensorFlow's also has each op's twin from `tf.raw_ops`.
  names = [name for name in ops.__all__ if not name[0].isupper()]
  name = (
    f"{ops.__name__}:keras" if ":" in ops.__name__ else f"{ops.__name__}_keras"
  )
  sys.modules[name] = module = types.ModuleType(name)
  vars(module).update(
    {x: _function(x, getattr(ops, x)) for x in names}, __all__=names
  )
  functions.export(module, vars(module))
  return module
