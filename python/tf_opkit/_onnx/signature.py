"""A model as a function of a flat list of named tensors."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Size = int | str | None  # A name or None is dynamic.
Array = np.ndarray[Any, Any]


@dataclasses.dataclass(frozen=True)
class Input:
  """An input of the ONNX model. It has no `example` if it was given as a spec."""

  name: str
  shape: Sequence[Size]
  dtype: np.dtype[Any]
  example: Array | None

  @property
  def dynamic_axes(self) -> list[int]:
    """The axes whose sizes may vary."""
    return [i for i, x in enumerate(self.shape) if not isinstance(x, int)]

  @property
  def named_shape(self) -> list[int | str]:
    """The shape, with a name for every dynamic size."""
    start = "".join(x if x.isalnum() else "_" for x in self.name)
    return [
      f"{start}_dim{i}" if x is None else x for i, x in enumerate(self.shape)
    ]


def _is_tensor(value: Any) -> bool:
  return hasattr(value, "shape") and hasattr(value, "dtype")


def tensors_in(value: Any, name: str) -> Iterator[tuple[str, Any]]:
  """Yields each tensor or spec in nested lists and dicts, with a name for it."""
  if _is_tensor(value):
    yield name, value
  elif isinstance(value, Mapping):
    for key in sorted(value, key=str):
      yield from tensors_in(value[key], str(key))
  elif isinstance(value, list | tuple):
    names = getattr(value, "_fields", None)
    for i, item in enumerate(value):
      yield from tensors_in(item, names[i] if names else f"{name}_{i}")


def replaced(value: Any, tensors: Iterator[Any]) -> Any:
  """Returns `value` with other tensors, which come in the order of `tensors_in`."""
  if _is_tensor(value):
    return next(tensors)
  if isinstance(value, Mapping):
    found = {k: replaced(value[k], tensors) for k in sorted(value, key=str)}
    return {key: found[key] for key in value}
  if not isinstance(value, list | tuple):
    return value
  items = [replaced(item, tensors) for item in value]
  if hasattr(value, "_fields"):
    return type(value)(*items)
  return items if isinstance(value, list) else tuple(items)


def distinct(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
  """Adds a number to each name that is repeated or taken."""
  found = list(taken)
  for name in names:
    others = (f"{name}_{i}" for i in itertools.count(1))
    found += [
      next(x for x in itertools.chain([name], others) if x not in found)
    ]
  return found[len(taken) :]


def _names(function: Callable[..., Any], arguments: Sequence[Any]) -> list[str]:
  """Names each tensor among the arguments after its parameter, or its key."""
  try:
    bound = inspect.signature(function).bind(*arguments).arguments
  except (TypeError, ValueError):
    bound = {"input": arguments}
  return [x for k, v in bound.items() for x, _ in tensors_in(v, k)]


def inputs_of(
  function: Callable[..., Any],
  arguments: Sequence[Any],
  declared: Any,
  shapes: Sequence[Sequence[Size]] | None,
  describe: Callable[[Any], Input],
) -> list[Input]:
  """Returns the inputs of the ONNX model.

  Args:
    function: Its parameters name the inputs that have no name yet.
    arguments: Examples or specs.
    declared: The model's own specs of its arguments, or None.
    shapes: The caller's, which override all others.
    describe: Reads one of the framework's tensors or specs.
  """
  found = [describe(x) for _, x in tensors_in(arguments, "")]
  specs = [describe(x) for _, x in tensors_in(declared, "")]
  likes = specs if len(specs) == len(found) else found
  if shapes is None:
    shapes = [
      like.shape
      if x.example is not None and like.shape is not None
      else x.shape
      for x, like in zip(found, likes, strict=True)
    ]
  elif len(shapes) != len(found) or not all(
    isinstance(shape, list | tuple) for shape in shapes
  ):
    raise ValueError(
      f"shapes is {shapes}, and must have one shape for each of the model's "
      f'{len(found)} inputs, such as [["batch", 3]].'
    )
  by_parameter = _names(function, arguments)
  names = [x.name or y for x, y in zip(likes, by_parameter, strict=True)]
  inputs = []
  for name, shape, x, like in zip(
    distinct(names), shapes, found, likes, strict=True
  ):
    if shape is None:
      raise ValueError(f"The rank of {name} is unknown. Pass inputs or shapes.")
    shape = [int(x) if isinstance(x, np.integer) else x for x in shape]
    # NumPy's examples tend to have 64 bits.
    is_cast = x.example is not None and x.dtype.kind == like.dtype.kind
    dtype = like.dtype if is_cast else x.dtype
    example = None if x.example is None else x.example.astype(dtype)
    if example is not None and (
      example.ndim != len(shape)
      or any(
        isinstance(size, int) and size != actual
        for size, actual in zip(shape, example.shape, strict=True)
      )
    ):
      raise ValueError(
        f"The example of {name} has the shape {list(example.shape)}, which does not "
        f"fit {shape}."
      )
    inputs.append(Input(name, shape, dtype, example))
  return inputs
