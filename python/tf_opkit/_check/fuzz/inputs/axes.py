"""Finds the axes along which an accepted call can grow, and stretches them."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from tf_opkit._check.fuzz.inputs import calls

# Axes that must be equally long: for an index into `calls.arrays`, that array's axis.
Axis = dict[int, int]

_MAX_TRIES, _MAX_TRIES_FOR_ONE = 80, 16


def zeros(array: calls.Array, shape: tuple[int, ...]) -> calls.Array:
  """Returns zeros of an array's type, which take no memory."""
  return np.broadcast_to(np.zeros((), array.dtype), shape)


def stretched(
  arguments: calls.Arguments,
  axis: Axis,
  length: int,
  resize: Callable[[calls.Array, tuple[int, ...]], calls.Array] = calls.resized,
) -> calls.Arguments:
  """Returns the call with another length along an axis."""
  indexes = itertools.count()

  def stretch(array: calls.Array) -> calls.Array:
    if (at := axis.get(next(indexes))) is None:
      return array
    return resize(array, (*array.shape[:at], length, *array.shape[at + 1 :]))

  return calls.map_arrays(stretch, arguments)


def width(arguments: calls.Arguments, axis: Axis) -> int:
  """Returns the most elements that an input gains with each step along an axis."""
  longer = list(calls.arrays(stretched(arguments, axis, 1, zeros)))
  return max(longer[index].size for index in axis)


def shapes(arguments: calls.Arguments) -> str:
  """Describes a call's inputs."""
  found = [str(list(array.shape)) for array in calls.arrays(arguments)]
  return f"{'inputs' if found[1:] else 'an input'} of shape {', '.join(found)}"


def _candidates(arrays: list[calls.Array], own: int, at: int) -> Iterator[Axis]:
  """Yields one axis, with each choice of the other inputs' axes that are as long."""
  length = arrays[own].shape[at]
  choices: list[list[int | None]] = []
  for index, array in enumerate(arrays):
    equal = [k for k, size in enumerate(array.shape) if size == length]
    equal.sort(key=lambda k: k != at)
    choices.append([at] if index == own else [*equal[:1], None, *equal[1:]])
  for chosen in itertools.product(*choices):
    yield {index: k for index, k in enumerate(chosen) if k is not None}


def free(
  arguments: calls.Arguments, accepts: Callable[[calls.Arguments], bool]
) -> list[Axis]:
  """Returns the axes that may be longer, those of the largest input first."""
  arrays, tries = list(calls.arrays(arguments)), 0
  found: list[Axis] = []
  for own in sorted(range(len(arrays)), key=lambda i: -arrays[i].size):
    for at, length in enumerate(arrays[own].shape if arrays[own].size else ()):
      if any(axis.get(own) == at for axis in found):
        continue
      candidates = _candidates(arrays, own, at)
      for axis in itertools.islice(candidates, _MAX_TRIES_FOR_ONE):
        if (tries := tries + 1) > _MAX_TRIES:
          return found
        if accepts(stretched(arguments, axis, 8 * length)):
          found.append(axis)
          break
  return found
