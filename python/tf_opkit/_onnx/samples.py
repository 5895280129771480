"""Arrays on which a model and its export are compared."""

from collections.abc import Iterator, Sequence

import numpy as np

from tf_opkit._onnx.signature import Array, Input

_BATCH = 2  # Exporters take a size of 1 for a constant.
_SIZES = (8, 64, 224)  # An image may have to outlast several strides.


def _random(given: Input, size: int, low: float) -> Array:
  if given.example is not None:
    return given.example
  shape = [
    x if isinstance(x, int) else size if axis else _BATCH
    for axis, x in enumerate(given.shape)
  ]
  generator = np.random.default_rng(list(given.name.encode()))
  if given.dtype.kind in "biu":  # They may be indices.
    return generator.integers(0, 2, shape).astype(given.dtype)
  if given.dtype.kind == "O":
    return generator.integers(0, 2, shape).astype(str).astype(object)
  return generator.uniform(low, 1, shape).astype(given.dtype)


def candidates(inputs: Sequence[Input]) -> Iterator[list[Array]]:
  """Yields the examples, or else random arrays, of which a model may reject some."""
  tried = set()
  for size in _SIZES:
    for low in -1, 0.1:
      arrays = [_random(x, size, low) for x in inputs]
      is_random = any(x.example is None for x in inputs)
      key = (is_random and low, *(x.shape for x in arrays))
      if key not in tried:
        tried.add(key)
        yield arrays


def resized(
  inputs: Sequence[Input], arrays: Sequence[Array], least: int = 0
) -> list[Array]:
  """Repeats values until each dynamic size has doubled, or else reaches `least`."""
  found = []
  for given, array in zip(inputs, arrays, strict=True):
    for axis in given.dynamic_axes:
      if size := array.shape[axis]:
        wanted = max(size, least) if least else 2 * size
        array = array.take(np.arange(wanted) % size, axis)
    found.append(array)
  return found
