"""A call of an op, as plain data.

Arguments are a dict of inputs and attrs by name. An input is a NumPy array, a
handle, or a list of those. A handle, which is a resource or a variant, is the dict
that tells how to make one:

    {"op": NAME, "arguments": {...}, "output": INDEX, "then": [STEP, ...]}

Each STEP is {"op": NAME, "arguments": {...}}, where SELF stands for the handle.
With "copies": N, the input is a vector of N handles.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_opkit._check.core import comparison

Arguments: TypeAlias = dict[str, Any]
Array: TypeAlias = comparison.Array

SELF = "<handle>"
HANDLE_TYPES = comparison.HANDLE_TYPES
_SMALLEST, _LARGEST = 1e-12, 1e4


def items(value: Any) -> list[Any]:
  """Returns the tensors of an input, whether or not it is a list."""
  return value if isinstance(value, list) else [value]


def arrays(arguments: Arguments) -> Iterator[Array]:
  """Yields the arrays among the arguments."""
  for value in arguments.values():
    yield from (item for item in items(value) if isinstance(item, np.ndarray))


def map_arrays(
  function: Callable[[Array], Array], arguments: Arguments
) -> Arguments:
  """Returns the arguments with `function` applied to each array."""

  def visit(value: Any) -> Any:
    if isinstance(value, list):
      return list(map(visit, value))
    return (
      np.asarray(function(value)) if isinstance(value, np.ndarray) else value
    )

  return {name: visit(value) for name, value in arguments.items()}


def is_empty(arguments: Arguments) -> bool:
  """Whether there are arrays, and none has an element."""
  sizes = [array.size for array in arrays(arguments)]
  return bool(sizes) and not any(sizes)


def has_ordinary_floats(arguments: Arguments) -> bool:
  """Whether no float is NaN, or so large or small that devices may rightly differ."""
  floats = [*filter(comparison.is_inexact, arrays(arguments))]
  floats += [np.array(x) for x in arguments.values() if isinstance(x, float)]
  sizes = (np.abs(x.astype(complex)) for x in floats)
  return all(
    np.all((x == 0) | ((x >= _SMALLEST) & (x <= _LARGEST))) for x in sizes
  )


def resized(array: Array, shape: tuple[int, ...]) -> Array:
  """Returns an array of `shape` that repeats the values of `array`."""
  filler = b"" if array.dtype == object else 0
  values = array if array.size else np.array([filler]).astype(array.dtype)
  return np.resize(values, shape)


def source(value: Any) -> str:
  """Returns Python source for a value, given `np` and `tf`."""
  if isinstance(value, dict):
    return (
      "{" + ", ".join(f"{k!r}: {source(v)}" for k, v in value.items()) + "}"
    )
  if isinstance(value, list | tuple):
    return f"[{', '.join(map(source, value))}]"
  if isinstance(value, float | complex) and not math.isfinite(abs(value)):
    return f"{type(value).__name__}('{value}')"
  if isinstance(value, bytes) and len(value) > 40 and len(set(value)) == 1:
    return f"{value[:1]!r} * {len(value)}"
  if not isinstance(value, np.ndarray):
    return repr(value)

  name = tf.as_dtype(value.dtype).name
  dtype = {"string": "object", "bool": "bool"}.get(name) or (
    f"np.{name}" if hasattr(np, name) else f"tf.{name}.as_numpy_dtype"
  )
  if value.size == 0:
    return f"np.zeros({value.shape}, {dtype})"
  flat = value.ravel()
  period = next(
    (
      n
      for n in range(1, 65)
      if np.resize(flat[:n], flat.shape).tobytes() == flat.tobytes()
    ),
    flat.size,
  )
  if value.size > max(6, period):
    return f"np.resize({source(flat[:period])}, {value.shape})"
  if value.dtype.names:  # A quantized type.
    return f"np.array({source(value[value.dtype.names[0]].tolist())}).astype({dtype})"
  if name in ("float16", "float32"):  # With no more digits than it has.
    value = value.astype(str).astype(float)
  return f"np.array({source(value.tolist())}, {dtype})"
