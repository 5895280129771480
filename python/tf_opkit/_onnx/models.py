"""Tells which framework a model is of, and what it says of its own inputs."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Spec:
  """An input that a model declares."""

  shape: Sequence[int | str | None]
  dtype: Any
  name: str = ""


@dataclasses.dataclass(frozen=True)
class Model:
  """A model of any framework.

  Attributes:
    framework: "tensorflow", "jax" or "torch".
    call: Runs it for inference.
    parameters: A function whose parameters name its arguments.
    declared: Specs of its arguments, or None.
  """

  framework: str
  call: Callable[..., Any]
  parameters: Callable[..., Any]
  declared: tuple[Any, ...] | None = None


def _batched(shape: Sequence[Any]) -> list[Any]:
  return ["batch", *shape[1:]] if shape and shape[0] is None else list(shape)


def _keras_arguments(keras: Any, model: Any) -> tuple[Any, ...] | None:
  if getattr(model, "inputs", None):
    is_sequential = isinstance(model, keras.Sequential)
    inputs = model.inputs[0] if is_sequential else model.input

    def spec(x: Any) -> Spec:
      is_default = x.name.startswith(("keras_tensor", "input_layer"))
      return Spec(_batched(x.shape), x.dtype, "" if is_default else x.name)

    return (keras.tree.map_structure(spec, inputs),)
  # A subclass knows only the shapes that it was built for.
  config = model.get_build_config() or {}
  shapes = config.get("shapes_dict", config).values()
  found = tuple(
    keras.tree.map_shape_structure(
      lambda x: Spec(["batch", *x[1:]], model.input_dtype), shape
    )
    for shape in shapes
  )
  return found or None


def _of_concrete_function(function: Any) -> Model:
  arguments, keywords = function.structured_input_signature
  if not keywords:
    return Model("tensorflow", function, function, arguments)

  def call(*given: Any) -> Any:  # A SavedModel's signature takes keywords.
    return function(*given[:-1], **given[-1])

  return Model("tensorflow", call, call, (*arguments, keywords))


def read(model: Any) -> Model:
  """Returns what an export needs of a model. It imports no framework."""
  keras, tf, torch, jax = map(
    sys.modules.get, ("keras", "tensorflow", "torch", "jax")
  )
  if keras and hasattr(keras, "ops") and isinstance(model, keras.Model):
    return Model(
      keras.backend.backend(),
      functools.partial(model, training=False),
      model.call,
      _keras_arguments(keras, model),
    )
  if torch and isinstance(model, torch.nn.Module):
    return Model("torch", model, model.forward)
  if tf and isinstance(model, tf.types.experimental.ConcreteFunction):
    return _of_concrete_function(model)
  if tf and isinstance(model, tf.types.experimental.PolymorphicFunction):
    return Model("tensorflow", model, model, model.input_signature)
  if jax and isinstance(model, jax.stages.Wrapped):
    return Model("jax", model, model)
  raise TypeError(
    "The model must be a Keras 3 model, a tf.function, a torch.nn.Module or a result "
    f"of jax.jit, and is a {type(model).__name__}."
  )
