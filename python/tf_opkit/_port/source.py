"""One file of the library, with the incompatibilities that were found in it."""

import bisect
import dataclasses
import functools
import itertools
import pathlib
import re
from typing import NamedTuple

_BOM = "\ufeff"
_LINE_END = re.compile(r"\r\n|\r|\n")


class Edit(NamedTuple):
  """Replaces `text[start:end]`."""

  start: int
  end: int
  replacement: str


class Problem(NamedTuple):
  """An incompatibility to report. Unless `is_fixed`, the user must fix it by hand."""

  line: int
  is_fixed: bool
  advice: str


def encode(text: str) -> bytes:
  """Gives back the bytes that a text was read from, whatever their encoding."""
  return text.encode("utf-8", "surrogateescape")


@dataclasses.dataclass(eq=False)
class Source:
  """A file's text, and its edits. Offsets start after any byte-order mark.

  Attributes:
    path: Its absolute path.
    data: Its bytes, or None for a file that the port adds.
  """

  path: pathlib.Path
  data: bytes | None

  def __post_init__(self) -> None:
    whole = (self.data or b"").decode("utf-8", "surrogateescape")
    self.text = whole.removeprefix(_BOM)
    self.bom = whole[: len(whole) - len(self.text)]
    self.problems: list[Problem] = []
    self._edits: list[Edit] = []

  @functools.cached_property
  def line_starts(self) -> list[int]:
    """The offset of each line."""
    lines = re.sub(r"\r(?!\n)", "\n", self.text).split("\n")
    return [0, *itertools.accumulate(len(x) + 1 for x in lines[:-1])]

  @functools.cached_property
  def _line_end(self) -> str:
    return found[0] if (found := _LINE_END.search(self.text)) else "\n"

  def line(self, offset: int) -> int:
    """Returns the number of the line that holds an offset."""
    return bisect.bisect(self.line_starts, offset)

  def line_start(self, offset: int) -> int:
    """Returns the start of the line that holds an offset."""
    return self.line_starts[self.line(offset) - 1]

  def replace(self, start: int, end: int, new: str, advice: str = "") -> None:
    """Records an edit, using the file's line endings. Reports `advice`, if any."""
    self._edits.append(Edit(start, end, _LINE_END.sub(self._line_end, new)))
    if advice:
      self.report_fixed(start, advice)

  def report_fixed(self, offset: int, advice: str) -> None:
    """Reports an incompatibility that the edits fix."""
    self.problems.append(Problem(self.line(offset), True, advice))

  def report_unfixed(self, offset: int, advice: str) -> None:
    """Reports an incompatibility that the user must fix by hand."""
    self.problems.append(Problem(self.line(offset), False, advice))

  def edits(self) -> list[Edit]:
    """Returns the edits in order, without those that another edit overwrites."""
    kept: list[Edit] = []
    for edit in sorted(
      self._edits, key=lambda x: (x.start, x.end > x.start, -x.end)
    ):
      if not kept or edit.start >= kept[-1].end:
        kept.append(edit)
    return kept

  def ported(self) -> bytes:
    """Returns the file's new bytes."""
    return encode(self.bom + edited(self.text, self.edits()))


def edited(text: str, edits: list[Edit], offset: int = 0) -> str:
  """Applies ordered edits to the part of a file that starts at `offset`."""
  parts, done = list[str](), 0
  for start, end, replacement in edits:
    parts += text[done : start - offset], replacement
    done = end - offset
  return "".join([*parts, text[done:]])
