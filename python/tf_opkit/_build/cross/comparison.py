"""Finds where a cross-compiled library's table would differ from its twin's.

A table is made as its library loads, from three things that can be read without a
load: the calls of each declaration, the texts that those pass, and the types of the
kernels' parameters. The loader compares the finished tables too.
"""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence

from tf_opkit._binary import foreign
from tf_opkit._toolchain.cross import expansion
from tf_opkit._toolchain.platforms import Platform

ALLOW_LONG = "OPKIT_ALLOW_LONG"

_MOST_PLACES_SHOWN = 5
_ONE_TABLE = "An op must be declared alike on every platform"


def narrow_types(
  code: list[expansion.Token], platform: Platform
) -> Iterator[str]:
  """Describes the uses of a type that is smaller on that platform."""
  longs = expansion.longs(code) if platform.system == "windows" else []
  if places := list(dict.fromkeys(x.place for x in longs)):
    more = len(places) - _MOST_PLACES_SHOWN
    yield (
      f"{', '.join(places[:_MOST_PLACES_SHOWN])}{f' and {more} more' * (more > 0)}: "
      "`long` has 64 bits here, but 32 on Windows. Write int64_t or uint64_t. If the "
      f"code is right with either size, define {ALLOW_LONG}."
    )


def of_declarations(
  here: list[expansion.Token], there: list[expansion.Token]
) -> Iterator[str]:
  """Describes how the OPKIT_OPs differ, once macros are expanded."""
  ours, theirs = map(expansion.declarations, (here, there))
  for name, (place, _) in (ours | theirs).items():
    if name not in ours or name not in theirs:
      where = "here" if name in ours else "there"
      yield f"{place}: the op {name} is declared only {where}. {_ONE_TABLE}."
      continue
    pairs = itertools.zip_longest(ours[name][1], theirs[name][1])
    if calls := next((pair for pair in pairs if pair[0] != pair[1]), None):
      own, other = (x[:100] if x else "no such call" for x in calls)
      yield f"{place}: {name} has {own} here, but {other} there. {_ONE_TABLE}."


def of_objects(
  here: Sequence[bytes],
  there: Sequence[bytes],
  described: Mapping[str, Sequence[str]],
) -> Iterator[str]:
  """Describes how the object files differ. `described` is the twin's table."""

  def has(objects: Sequence[bytes], text: str) -> bool:
    return any(os.fsencode(text) + b"\0" in data for data in objects)

  for name, lines in described.items():
    for text in (name, *lines):
      if has(here, text) and not has(there, text):
        yield f'{name} has "{text}" only here. {_ONE_TABLE}.'
  ours, theirs = foreign.kernels(here), foreign.kernels(there)
  if ours != theirs:
    own, other = (
      " or ".join(sorted(x)) for x in (ours - theirs, theirs - ours)
    )
    kinds = [f"{own} only here"] * bool(own) + [f"{other} only there"] * bool(
      other
    )
    yield (
      f"A kernel takes {', and '.join(kinds)}. Give it types of one size, such as "
      "int64_t, and the same kernels on every platform."
    )
