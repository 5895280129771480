"""Changes a call at random, in the ways that ops tend to ask for."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._check.fuzz.inputs import calls, generate, knobs

_SMALL = (1, 2, 3, 4, 1, 2, 3, 4, 0, 5, 6, 8, 16, -1)
_REALS = (0.0, 0.1, 0.5, 0.9, 1.0, 2.0, 10.0, -1.0)
_MAX_WORDS = 2000


def words_in(constants: bytes) -> list[bytes]:
  """Returns the short strings among a library's constants, less its C++ names."""
  found = re.findall(rb"(?<=\0)[ -~]{1,24}(?=\0)", b"\0" + constants)
  plain = [
    x for x in found if not re.search(rb"::|: |^N?\d+[a-z]|\.(h|cc)$", x)
  ]
  return list(dict.fromkeys(plain))[:_MAX_WORDS]


class Mutator:
  """Mutations of one op's calls."""

  def __init__(
    self, generator: generate.Generator, words: Sequence[bytes]
  ) -> None:
    self._op, self._generator, self._pick = (
      generator.op,
      generator,
      generator.pick,
    )
    self._words = [*words, b"", b"0", b"1", b"a b"]
    # For the mutation under way.
    self._numbers: list[int] = []
    self._other: calls.Arguments = {}

  def mutated(
    self,
    arguments: calls.Arguments,
    other: calls.Arguments,
    hints: Sequence[int],
  ) -> calls.Arguments:
    """Returns a changed call, with parts of `other`, and with `hints` as numbers."""
    ways = [self._number, self._number, self._shape, self._shape, self._values]
    ways += [self._attr, self._text, self._borrow, self._retype]
    for _ in range(self._pick([1, 1, 1, 2, 2, 3, 5])):
      sizes = [n for array in calls.arrays(arguments) for n in array.shape]
      self._numbers = [*_SMALL, *list(hints) * 3, *sizes * 2]
      self._other = other
      for _ in range(5):
        if changed := self._pick(ways)(arguments):
          arguments = changed
          break
    return arguments

  def _slot(self, arguments: calls.Arguments) -> tuple[knobs.Slot, Any]:
    found: tuple[knobs.Slot, Any] = self._pick(
      list(knobs.slots(arguments).items()) or [(None, None)]
    )
    return found

  def _number(self, arguments: calls.Arguments) -> knobs.Changed:
    if self._pick([0, 0, 0, 1]) and (
      real := list(knobs.reals(self._op, arguments))
    ):
      value: knobs.Knob = self._pick(real)
      return value.set_to(self._pick(_REALS))
    if not (whole := list(knobs.integers(self._op, arguments))):
      return None
    knob: knobs.Knob = self._pick(whole)
    a, b = self._pick(self._numbers), self._pick(whole).value
    return knob.set_to(
      self._pick([a, a, a, b, b, b + 1, b - 1, a * b, 2 * b, b // 2])
    )

  def _shape(self, arguments: calls.Arguments) -> knobs.Changed:
    (slot, array), (_, model) = self._slot(arguments), self._slot(arguments)
    if array is None:
      return None
    rank = self._pick([0, 1, 1, 2, 2, 3, 3, 4, 4, 5, array.ndim, array.ndim])
    sizes = tuple(max(1, self._pick(self._numbers)) for _ in range(rank))
    cut = self._pick(range(rank + 1))
    shape = self._pick([sizes, model.shape, (model.shape[:cut] + sizes[cut:])])
    changed = knobs.reshaped(arguments, slot, shape)
    if self._pick([0, 0, 1]):  # Inputs that agree may have to go on agreeing.
      for twin, alike in knobs.slots(arguments).items():
        if alike.shape == array.shape:
          changed = knobs.reshaped(changed, twin, shape)
    return changed

  def _values(self, arguments: calls.Arguments) -> knobs.Changed:
    (slot, array), (_, model) = self._slot(arguments), self._slot(arguments)
    if array is None or array.dtype == object or array.dtype.names:
      return None
    count, total = max(array.size, 1), max(1, self._pick(self._numbers))
    if array.dtype.kind in "iu" and self._pick([0, 0, 0, 1]):
      return knobs.put(
        arguments, slot, np.array(model.shape, int).astype(array.dtype)
      )
    values = self._pick(
      [
        np.arange(count),
        np.arange(count)[::-1] % total,
        np.linspace(0, total, count).round(),  # As the splits of rows are.
        np.full(count, self._pick(self._numbers)),
        np.full(count, self._pick([0, 1])),
        np.linspace(0.1, 0.9, count).round(2),
        np.sort(array, axis=None) if array.size else np.zeros(1),
      ]
    )
    with np.errstate(all="ignore"):
      return knobs.put(
        arguments, slot, np.resize(values.astype(array.dtype), array.shape)
      )

  def _attr(self, arguments: calls.Arguments) -> knobs.Changed:
    if not (attrs := [a for a in self._op.given_attrs if "type" not in a.type]):
      return None
    attr = self._pick(attrs)
    return arguments | {attr.name: self._pick(generate.attr_choices(attr)[0])}

  def _text(self, arguments: calls.Arguments) -> knobs.Changed:
    if not (texts := list(knobs.texts(arguments))):
      return None
    text: knobs.Knob = self._pick(texts)
    word, cut = self._pick(self._words), self._pick(range(len(text.value) + 1))
    head, tail = text.value[:cut], text.value[cut:]
    byte = bytes([self._pick(range(256))])
    longer = text.value + b"cdefghijklmnopqrstuvw"
    options = [
      word,
      word,
      head + word + tail,
      head + byte + tail[1:],
      head,
      longer,
    ]
    return text.set_to(self._pick(options)[:500])

  def _borrow(self, arguments: calls.Arguments) -> knobs.Changed:
    donor = self._pick([self._other, None]) or self._generator.irregular(
      self._generator.typings[0]
    )
    if not donor:
      return None
    name = self._pick(list(donor))
    pair = [list(calls.arrays({name: x.get(name)})) for x in (donor, arguments)]
    if all(pair) and pair[0][0].dtype != pair[1][0].dtype:
      return None
    return arguments | {name: donor[name]}

  def _retype(self, arguments: calls.Arguments) -> knobs.Changed:
    typings: list[dict[str, tf.DType]] = self._generator.typings
    if len(typings) == 1 or self._pick([0, 1, 1]):
      return None
    return self._generator.retyped(arguments, self._pick(typings))
