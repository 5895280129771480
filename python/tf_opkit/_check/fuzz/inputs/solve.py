"""Proposes calls that may satisfy a comparison, or a refusal's numbers."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tf_opkit._check.fuzz.inputs import calls, knobs, signature

_NEAREST = 4  # This many of the last comparisons get every kind of attempt.
_MAX_SIZE = (
  2**46
)  # From here on, a number is an address or a container's limit.
_FLAG_VALUES: dict[str, Sequence[Any]] = {
  "float": (-1.0, 0.0),
  "bool": (False, True),
}


class Comparison(NamedTuple):
  """Two integers of `size` bytes, two floats or two strings, compared at `site`."""

  site: int
  size: int
  left: Any
  right: Any


def numbers_in(refusal: str) -> list[int]:
  """Returns the integers that a message names."""
  found = re.findall(r"(?<![A-Za-z_.\d])-?\d{1,10}(?![.\d]\d)", refusal)
  return list(dict.fromkeys(map(int, found)))[:6]


def _in_texts(
  arguments: calls.Arguments, seen: Comparison
) -> Iterator[knobs.Changed]:
  pairs = [(seen.left, seen.right)]
  if isinstance(seen.left, int):
    size = 1 if 0 <= min(pairs[0]) <= max(pairs[0]) < 256 else seen.size
    pairs = [
      tuple((x % 256**size).to_bytes(size, order) for x in pairs[0])
      for order in ("little", "big")[: 1 + (size > 1)]
    ]
  for text, pair in itertools.product(knobs.texts(arguments), pairs):
    for old, new in (pair, pair[::-1]):
      for found in itertools.islice(re.finditer(re.escape(old), text.value), 3):
        yield text.set_to(
          text.value[: found.start()] + new + text.value[found.end() :]
        )


def _exactly(
  candidates: Sequence[knobs.Knob], a: Any, b: Any, steps: Sequence[float]
) -> Iterator[knobs.Changed]:
  """Where one side is a number in the call, sets that number to the other side."""
  for step, (old, new) in itertools.product(steps, [(a, b), (b, a)]):
    for knob in candidates:
      if knob.value == old:
        yield knob.set_to(new + step)


def _by_arithmetic(
  candidates: Sequence[knobs.Knob], a: int, b: int
) -> Iterator[knobs.Changed]:
  """Where one side is a sum, a product or a remainder of the call's numbers."""
  for (old, new), knob in itertools.product([(a, b), (b, a)], candidates):
    if old and knob.value * new % old == 0:
      yield knob.set_to(knob.value * new // old)
    yield knob.set_to(knob.value + new - old)


def for_comparisons(
  op: signature.Signature,
  arguments: calls.Arguments,
  seen: Sequence[Comparison],
) -> Iterator[knobs.Changed]:
  """Yields changes of a call that made those comparisons, the likeliest first."""
  whole = list(knobs.integers(op, arguments))
  real = list(knobs.reals(op, arguments))
  distinct = list({(x.left, x.right): x for x in reversed(seen)}.values())
  for comparison in distinct:
    if comparison.left != comparison.right and comparison.size:
      yield from _in_texts(arguments, comparison)
  pairs = [
    (a, b)
    for _, _, a, b in distinct
    if not isinstance(a, int) or max(abs(a), abs(b)) < _MAX_SIZE
  ]
  unequal = [(a, b) for a, b in pairs if isinstance(a, int) and a != b]
  for index, (a, b) in enumerate(unequal[:_NEAREST]):
    yield from _exactly(whole, a, b, [0])
    if not index:
      yield from _by_arithmetic(whole, a, b)
  for index, (a, b) in enumerate(pairs):
    if isinstance(a, float) and math.isfinite(a + b):
      yield from _exactly(real, a, b, [0, 0.5, -0.5])
    elif isinstance(a, int) and (a != b or index < _NEAREST):
      yield from _exactly(whole, a, b, [0, 1, -1])
    if index == min(2 * _NEAREST, len(pairs) - 1):
      for a, b in unequal[1:_NEAREST]:
        yield from _by_arithmetic(whole, a, b)


def for_refusal(
  op: signature.Signature, arguments: calls.Arguments, refusal: str
) -> Iterator[knobs.Changed]:
  """Yields changes of a call that use the names and numbers in its error message."""
  numbers, arrays = numbers_in(refusal), knobs.slots(arguments)
  named = sorted(
    arrays, key=lambda slot: slot[0].lower() not in refusal.lower()
  )
  for slot, rank in itertools.product(named, range(6)):
    yield knobs.with_rank(arguments, slot, rank)
  # A constructor may turn these into flags, which no call is seen to compare.
  for attr in op.given_attrs:
    for value in _FLAG_VALUES.get(attr.type, ()):
      yield arguments | {attr.name: value}
  whole = list(knobs.integers(op, arguments))
  for a, b in itertools.combinations(numbers, 2):
    yield from (k.set_to(a + b - k.value) for k in whole if k.value in (a, b))
  for text, word in itertools.product(
    knobs.texts(arguments),
    re.findall(r"""['"`]([^'"`]{1,40})['"`]|\b([A-Z]{2,})\b""", refusal),
  ):
    yield text.set_to("".join(word).encode())
  for number, knob in itertools.product(numbers, whole):
    yield knob.set_to(number)
  sizes = [size for array in arrays.values() for size in array.shape]
  for slot, size, rank in itertools.product(
    named, dict.fromkeys(numbers + sizes), range(1, 6)
  ):
    yield knobs.reshaped(arguments, slot, (size,) * rank)
  for a, b in itertools.combinations(numbers, 2):
    yield from _by_arithmetic(whole, a, b)
