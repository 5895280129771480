"""Writes edits as a unified diff.

The edits already locate the differences, so this takes linear time, unlike difflib.
"""

import bisect
import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tf_opkit._port import source as sources

_CONTEXT = 3


class _Change(NamedTuple):
  """Old lines `first` up to `last`, from 0, and their edits."""

  first: int
  last: int
  edits: list[sources.Edit]


def _lines(text: str) -> list[str]:
  return re.findall(r"[^\n]*\n|[^\n]+", text)


def _marked(mark: str, lines: list[str]) -> list[str]:
  unended = "\n\\ No newline at end of file\n"
  return [mark + x + ("" if x.endswith("\n") else unended) for x in lines]


def _label(path: str) -> str:
  """Quotes a path as Git does."""
  if re.fullmatch(r"[\w./+@-]+", path, re.ASCII):
    return path
  escaped = (
    chr(x) if 32 <= x < 127 and x not in b'"\\' else f"\\{x:03o}"
    for x in os.fsencode(path)
  )
  return f'"{"".join(escaped)}"'


def _changes(
  edits: list[sources.Edit], old: list[str], starts: list[int]
) -> Iterator[tuple[int, int, list[str]]]:
  """Yields each range of old lines that changes, with its new lines."""
  found: list[_Change] = []
  for edit in edits:
    first, last = (
      bisect.bisect(starts, x, hi=max(len(old), 1)) for x in edit[:2]
    )
    if found and first - 1 < found[-1].last:
      found[-1].edits.append(edit)
      found[-1] = found[-1]._replace(last=last)
    else:
      found.append(_Change(first - 1, min(last, len(old)), [edit]))
  for first, last, inside in found:
    text = "".join(old[first:last])
    new = _lines(sources.edited(text, inside, starts[first]))
    while new and first < last and new[-1] == old[last - 1]:
      new.pop()
      last -= 1
    if new and first < last and new[0] == old[first]:
      first, new = first + 1, new[1:]
    if new or first < last:
      yield first, last, new


def unified(source: sources.Source, name: str) -> bytes:
  """Returns what `patch -p1` and `git apply` take, for the file called `name`."""
  old = _lines(source.bom + source.text)
  starts = list(itertools.accumulate(map(len, old), initial=0))
  skip = len(source.bom)
  edits = [sources.Edit(a + skip, b + skip, x) for a, b, x in source.edits()]
  hunks: list[list[tuple[int, int, list[str]]]] = []
  for change in _changes(edits, old, starts):
    if not hunks or change[0] - hunks[-1][-1][1] > 2 * _CONTEXT:
      hunks.append([])
    hunks[-1].append(change)
  before = "/dev/null" if source.data is None else _label(f"a/{name}")
  out, growth = [f"--- {before}\n+++ {_label(f'b/{name}')}\n"], 0
  for hunk in hunks:
    done = start = max(hunk[0][0] - _CONTEXT, 0)
    end = min(hunk[-1][1] + _CONTEXT, len(old))
    body, new_start = [], start + growth
    for first, last, new in hunk:
      body += _marked(" ", old[done:first]) + _marked("-", old[first:last])
      body += _marked("+", new)
      done, growth = last, growth + len(new) - (last - first)
    ranges = [(start, end - start), (new_start, end + growth - new_start)]
    minus, plus = (f"{at + bool(count)},{count}" for at, count in ranges)
    out += [f"@@ -{minus} +{plus} @@\n", *body, *_marked(" ", old[done:end])]
  return sources.encode("".join(out))
