"""The parts of a call that the search can set, or knobs: ranks, sizes and values."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tf_opkit._check.fuzz.inputs import calls, signature

Slot = tuple[str, int]  # An input, and an index if it is a list.
Changed = calls.Arguments | None  # None where a change cannot be made.

_MAX_ELEMENTS, _MAX_RANK, _MAX_ITEMS, _MAX_BYTES = 50_000, 8, 32, 4096


class Knob(NamedTuple):
  """A number, and a function that gives the call with another in its place."""

  value: Any
  set_to: Callable[[Any], Changed]


def slots(arguments: calls.Arguments) -> dict[Slot, calls.Array]:
  """Returns the arrays of a call."""
  return {
    (name, index): item
    for name, value in arguments.items()
    for index, item in enumerate(calls.items(value))
    if isinstance(item, np.ndarray)
  }


def put(arguments: calls.Arguments, slot: Slot, item: Any) -> calls.Arguments:
  """Returns the call with one array, or one item of an attr, replaced."""
  name, index = slot
  if isinstance(old := arguments[name], list):
    item = [*old[:index], item, *old[index + 1 :]]
  return arguments | {name: item}


def reshaped(arguments: Changed, slot: Slot, shape: tuple[int, ...]) -> Changed:
  """Returns the call with one array in another shape."""
  if (
    arguments is None
    or min(shape, default=0) < 0
    or math.prod(size or 1 for size in shape) > _MAX_ELEMENTS
  ):
    return None
  array = calls.items(arguments[slot[0]])[slot[1]]
  return put(arguments, slot, calls.resized(array, shape))


def with_rank(arguments: calls.Arguments, slot: Slot, rank: int) -> Changed:
  """Returns the call with dimensions added to, or taken from, the end of one array."""
  shape = calls.items(arguments[slot[0]])[slot[1]].shape
  if not 0 <= rank <= _MAX_RANK:
    return None
  return reshaped(arguments, slot, (shape + (shape[-1:] or (2,)) * rank)[:rank])


def with_element(
  arguments: calls.Arguments, slot: Slot, where: Any, new: Any
) -> Changed:
  """Returns the call with some elements of one array set."""
  array = calls.items(arguments[slot[0]])[slot[1]].copy()
  if array.dtype.kind in "iu":
    limits = np.iinfo(array.dtype)
    if not limits.min <= new <= limits.max:
      return None
  with np.errstate(all="ignore"):
    array.flat[where] = new
  return put(arguments, slot, array)


def _with_size(
  arguments: calls.Arguments, slot: Slot, axis: int, new: int
) -> Changed:
  shape = calls.items(arguments[slot[0]])[slot[1]].shape
  return reshaped(arguments, slot, (*shape[:axis], new, *shape[axis + 1 :]))


def _with_sizes(
  arguments: calls.Arguments, old: int, axis: int | None, new: int
) -> Changed:
  changed: Changed = arguments
  for slot, array in slots(arguments).items():
    shape = tuple(
      new if size == old and axis in (None, i) else size
      for i, size in enumerate(array.shape)
    )
    changed = reshaped(changed, slot, shape)
  return changed


def _with_items(
  arguments: calls.Arguments, names: list[str], count: int
) -> Changed:
  if not 0 <= count <= _MAX_ITEMS:
    return None
  return arguments | {name: (arguments[name] * count)[:count] for name in names}


def _with_sum(arguments: calls.Arguments, name: str, total: int) -> Changed:
  """Spreads a total evenly over a list attr."""
  count = len(arguments[name]) or 1
  items = [total // count + (i < total % count) for i in range(count)]
  return arguments | {name: items} if 0 <= total < 2**31 else None


def _with_lengths(
  arguments: calls.Arguments, names: list[str], with_sizes: bool, count: int
) -> Changed:
  """Sets the length of some list attrs and keeps their sums."""
  if not 0 <= count <= _MAX_ITEMS:
    return None
  changed: Changed = arguments
  if with_sizes:
    changed = _with_sizes(arguments, len(arguments[names[0]]), None, count)
  for name in names:
    if changed:
      changed = changed | {name: [0] * count}
      if count:
        changed = _with_sum(changed, name, sum(arguments[name]))
  return changed


def _of_list_attrs(
  op: signature.Signature, arguments: calls.Arguments
) -> Iterator[Knob]:
  """Yields the sums and lengths of lists of ints, which inputs must often fit."""
  lists = {
    attr.name: arguments[attr.name]
    for attr in op.given_attrs
    if attr.type == "list(int)" and attr.name in arguments
  }
  for name, items in lists.items():
    yield Knob(sum(items), partial(_with_sum, arguments, name))
    yield Knob(len(items), partial(_with_lengths, arguments, [name], False))
  for length in dict.fromkeys(map(len, lists.values())):
    alike = [name for name, items in lists.items() if len(items) == length]
    for with_sizes in False, True:
      yield Knob(length, partial(_with_lengths, arguments, alike, with_sizes))


def _with_length(
  text: bytes, put_text: Callable[[bytes], Changed], size: int
) -> Changed:
  # Bytes that differ, so that a comparison tells which one it saw.
  filler = bytes(range(ord("b"), ord("z"))) * (_MAX_BYTES // 24)
  return put_text((text + filler)[:size]) if 0 <= size <= _MAX_BYTES else None


def texts(arguments: calls.Arguments) -> Iterator[Knob]:
  """Yields the strings of a call. Setting one in an array sets every element."""
  for slot, array in slots(arguments).items():
    if array.dtype == object and array.size:
      yield Knob(
        array.flat[0], partial(with_element, arguments, slot, slice(None))
      )
  for name, value in arguments.items():
    for index, item in enumerate(calls.items(value)):
      if isinstance(item, bytes):
        yield Knob(item, partial(put, arguments, (name, index)))


def integers(
  op: signature.Signature, arguments: calls.Arguments
) -> Iterator[Knob]:
  """Yields the sizes, ranks, lengths, sums and whole values of a call."""
  arrays = slots(arguments)
  sizes = [
    (size, i) for array in arrays.values() for i, size in enumerate(array.shape)
  ]
  for slot, array in arrays.items():
    for axis, size in enumerate(array.shape):
      yield Knob(size, partial(_with_size, arguments, slot, axis))
    yield Knob(array.ndim, partial(with_rank, arguments, slot))
  for size, axis in dict.fromkeys(x for x in sizes if sizes.count(x) > 1):
    yield Knob(size, partial(_with_sizes, arguments, size, axis))
  for size in dict.fromkeys(size for size, _ in sizes):
    yield Knob(size, partial(_with_sizes, arguments, size, None))
  yield from _values(op, arguments, "iu", int)
  yield from _of_list_attrs(op, arguments)
  counted = {arg.name: arg.number_attr or arg.name for arg in op.inputs}
  for name, value in arguments.items():
    if isinstance(value, list) and value:
      alike = [
        x for x in arguments if counted.get(x, x) == counted.get(name, name)
      ]
      yield Knob(len(value), partial(_with_items, arguments, alike))
  for text in texts(arguments):
    yield Knob(len(text.value), partial(_with_length, *text))


def reals(
  op: signature.Signature, arguments: calls.Arguments
) -> Iterator[Knob]:
  """Yields the first and last real values of a call's arrays, and those of attrs."""
  return _values(op, arguments, "f", float)


def _values(
  op: signature.Signature, arguments: calls.Arguments, kinds: str, number: type
) -> Iterator[Knob]:
  for slot, array in slots(arguments).items():
    if array.dtype.kind in kinds and array.size:
      set_to = partial(with_element, arguments, slot)
      for index in dict.fromkeys([*range(min(array.size, 5)), array.size - 1]):
        yield Knob(number(array.flat[index]), partial(set_to, index))
      if array.size > 1:
        yield Knob(number(array.flat[0]), partial(set_to, slice(None)))
  counts = {arg.number_attr for arg in op.outputs}

  def set_attr(slot: Slot, new: Any) -> Changed:
    # TensorFlow itself would make that many outputs, before the kernel runs.
    low, high = (0, _MAX_ITEMS) if slot[0] in counts else (-(2**63), 2**63 - 1)
    return put(arguments, slot, new) if low <= new <= high else None

  for attr in op.given_attrs:
    for index, item in enumerate(calls.items(arguments.get(attr.name))):
      if type(item) is number:
        yield Knob(item, partial(set_attr, (attr.name, index)))
