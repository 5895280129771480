"""Changes an accepted call in one way at a time, and shrinks a failing one."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf_opkit._check.fuzz.inputs import calls, generate, signature

# Around vector widths, block sizes, and the sizes at which kernels take threads.
_SIZES = (0, 1, 5, 16, 17, 64, 131, 1031, 4099, 70_001, 600_001)
_MAX_ELEMENTS = 700_000

_FOREIGN_HANDLES = (
  {
    "op": "VarHandleOp",
    "arguments": {"dtype": "float32", "shape": []},
    "output": 0,
  },
  {"op": "OptionalNone", "arguments": {}, "output": 0},
)


def _sizes(arguments: calls.Arguments) -> list[int]:
  return sorted(
    {size for array in calls.arrays(arguments) for size in array.shape}
  )


def _with_size(
  arguments: calls.Arguments, old: int, new: int, axis: int | None
) -> calls.Arguments | None:
  """Changes each dimension of size `old`, on one axis or all, unless too large."""

  def shape(array: calls.Array) -> tuple[int, ...]:
    return tuple(
      new if size == old and axis in (None, i, i - array.ndim) else size
      for i, size in enumerate(array.shape)
    )

  if any(
    math.prod(shape(array)) > _MAX_ELEMENTS for array in calls.arrays(arguments)
  ):
    return None
  return calls.map_arrays(
    lambda array: calls.resized(array, shape(array)), arguments
  )


def resizings(
  arguments: calls.Arguments, sizes: tuple[int, ...] = _SIZES
) -> Iterator[calls.Arguments]:
  """Yields the call at other sizes, changed alike in all inputs."""
  for old in _sizes(arguments):
    for new in sizes:
      for axis in (None, 0, -1) if new < 70_000 else (-1,):
        if changed := _with_size(arguments, old, new, axis):
          yield changed


def _shapes(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
  yield from [(), (0,), (1,), shape[1:], (*shape, 1), (2, *shape), shape[::-1]]
  for axis, size in enumerate(shape):
    for other in (0, size - 1, size + 1, 37):
      if other >= 0:
        yield (*shape[:axis], other, *shape[axis + 1 :])


def _extremes(array: calls.Array, arguments: calls.Arguments) -> list[Any]:
  if array.dtype == object:
    return [b"", b"a" * 5000, b"\xff\0", b"-1", b"9" * 30]
  if array.dtype == bool:
    return [False, True]
  if array.dtype.kind in "iu":
    limits = np.iinfo(array.dtype)
    # As an index, a size is just out of range.
    near = {*_sizes(arguments), *(a.size for a in calls.arrays(arguments))}
    values = [
      0,
      -1,
      *sorted(near)[:4],
      20,
      1000,
      2**20,
      2**31,
      limits.max,
      limits.min,
    ]
    return [value for value in values if limits.min <= value <= limits.max]
  return (
    [] if array.dtype.names else [0.0, -1.0, 1000.0, 3e38, -math.inf, math.nan]
  )


def _other_tensors(value: Any, arguments: calls.Arguments) -> Iterator[Any]:
  if isinstance(value, dict):
    yield from [*_FOREIGN_HANDLES, value | {"copies": 0}, value | {"copies": 2}]
    return
  for shape in _shapes(value.shape):
    yield calls.resized(value, shape)
  # Offsets are checked apart at each end.
  ends = [0, -1] if value.dtype.kind in "iu" else [-1]
  for extreme in _extremes(value, arguments) if value.size else ():
    for where in (*ends, slice(None)):
      changed = value.copy()
      with np.errstate(all="ignore"):
        changed.flat[where] = extreme
      yield changed


def variations(
  op: signature.Signature, arguments: calls.Arguments, name: str
) -> Iterator[calls.Arguments]:
  """Yields the call with the input or attr of that name changed."""
  for arg in (arg for arg in op.inputs if arg.name == name):
    value = arguments[arg.name]
    if not isinstance(value, list):
      for other in _other_tensors(value, arguments):
        yield arguments | {arg.name: other}
    elif value:
      for other in _other_tensors(value[-1], arguments):
        yield arguments | {arg.name: [*value[:-1], other]}
      for other in ([], value[:1], value * 3):
        yield arguments | {arg.name: other}
  counts = {arg.number_attr for arg in op.outputs}
  for attr in op.given_attrs:
    if attr.name == name and "type" not in attr.type:
      usual, extreme = generate.attr_choices(attr)
      for other in usual + extreme:
        # TensorFlow itself would make that many outputs, before the kernel runs.
        if attr.name not in counts or 0 <= other <= 64:
          yield arguments | {attr.name: other}


def without_waiting(arguments: calls.Arguments) -> calls.Arguments:
  """Lowers positive numbers to 0, for an op that may wait that long."""
  lowered = calls.map_arrays(
    lambda a: np.minimum(a, 0) if a.dtype.kind in "iuf" else a, arguments
  )
  return {
    k: min(v, type(v)(0)) if type(v) in (int, float) else v
    for k, v in lowered.items()
  }


def has_huge_number(arguments: calls.Arguments, least: int) -> bool:
  """Whether an integer is so large that it explains a lack of time or memory."""
  numbers = [
    n
    for value in arguments.values()
    for n in calls.items(value)
    if type(n) is int
  ]
  numbers += [
    int(a.max())
    for a in calls.arrays(arguments)
    if a.dtype.kind in "iu" and a.size
  ]
  return max(numbers, default=0) >= least


def halvings(arguments: calls.Arguments) -> Iterator[calls.Arguments]:
  """Yields the call with its largest input halved, for as long as that is large."""
  while True:
    shapes = (array.shape for array in calls.arrays(arguments))
    shape = max(shapes, key=math.prod, default=())
    if math.prod(shape) <= 1000:
      return
    longest = max(shape)
    arguments = (
      _with_size(arguments, longest, longest // 2, shape.index(longest)) or {}
    )
    yield arguments


def simplifications(arguments: calls.Arguments) -> Iterator[calls.Arguments]:
  """Yields calls that are smaller or simpler, with the largest change first."""
  if any(array.ndim > 1 for array in calls.arrays(arguments)):
    for kept in (slice(-1, None), slice(1, None), slice(-1)):

      def lower_rank(array: calls.Array, kept: slice = kept) -> calls.Array:
        return (
          calls.resized(array, array.shape[kept]) if array.ndim > 1 else array
        )

      yield calls.map_arrays(lower_rank, arguments)
  for old in reversed(_sizes(arguments)):
    for new in dict.fromkeys([1, 2, old // 8, old // 2, old - 1]):
      if 0 < new < old and (changed := _with_size(arguments, old, new, None)):
        yield changed
  for name, value in arguments.items():
    if isinstance(value, np.ndarray) and value.size > 1:
      yield arguments | {name: calls.resized(value.ravel()[-1:], value.shape)}
