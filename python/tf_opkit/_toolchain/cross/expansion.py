"""Reads the preprocessor's output, for what would differ on another platform."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tf_opkit import _layout

# The flag 3 marks a system header.
_MARKER = re.compile(r'(?m)^# (\d+) "((?:[^"\\\n]|\\.)*)"((?: \d)*)\n')
_TOKEN = re.compile(
  r"""(?:u8|[uUL])?R"(\w*)\((?s:.*?)\)\1"|\d[\w'.]*|\w+"""
  r"""|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|(?m:^#.*)|\S"""
)
_OURS = str(_layout.WORKSPACE / "tf_ops/portable/")
_DECLARED = re.compile(r"opkit_declared_\d+")
_TAKE_KERNELS = ("Kernels", "GpuKernels")


class Token(NamedTuple):
  """A word, literal or other character, and where it is."""

  text: str
  file: str
  line: int

  @property
  def place(self) -> str:
    """Its file and line, for a message."""
    return f"{self.file}:{self.line}"


def _path(quoted: str) -> str:
  """Undoes a line marker's escapes, which are those of C."""
  escaped = os.fsencode(quoted).decode("unicode_escape")
  return os.fsdecode(escaped.encode("latin-1"))


def _parts(text: str) -> Iterator[tuple[str, int, str]]:
  """Yields the file, first line and text of each part, apart from system headers."""
  fields = iter(_MARKER.split(text)[1:])
  systems: dict[str, bool] = {}
  for line, file, marks, part in zip(*[fields] * 4, strict=True):
    # GCC also marks what a system header's macro gives, inside a user's file.
    if not systems.setdefault(file, "3" in marks or file.startswith("<")):
      yield _path(file), int(line), part


def files(text: str) -> set[str]:
  """Returns the source and its headers, apart from the system's."""
  return {file for file, _, _ in _parts(text) if not file.endswith("/")}


def tokens(text: str) -> list[Token]:
  """Returns the user's own code."""
  found = []
  for file, line, part in _parts(text):
    at = 0
    for token in () if file.startswith(_OURS) else _TOKEN.finditer(part):
      line += part.count("\n", at, at := token.start())
      if token[0][0] != "#":  # A pragma.
        # Clang keeps a raw string's line ends as the file has them. GCC does not.
        found.append(Token(re.sub(r"\r\n?", "\n", token[0]), file, line))
  return found


def longs(code: list[Token]) -> list[Token]:
  """Returns each use of `long`, which is not part of `long long` or `long double`."""
  type_words = {
    "const",
    "double",
    "int",
    "long",
    "signed",
    "unsigned",
    "volatile",
  }
  found = []
  for _, run in itertools.groupby(code, lambda x: x.text in type_words):
    words = [x for x in run if x.text in ("double", "long")]
    if [x.text for x in words] == ["long"]:
      found += words
  return found


def _calls(code: Iterator[Token]) -> Iterator[str]:
  """Yields each call of a chain that ends with a semicolon, without any lambda."""
  call, opened = list[str](), list[str]()
  for text, _, _ in code:
    if text == ";" and not opened:
      return
    if "{" not in opened:
      call.append(text)
    if text in ("(", "{"):
      opened.append(text)
    elif text in (")", "}") and opened and opened.pop() and not opened:
      # Kernels may have other names on each platform.
      if not any(name in call[:3] for name in _TAKE_KERNELS):
        yield "".join(call).replace('""', "")
      call = []


def declarations(code: list[Token]) -> dict[str, tuple[str, list[str]]]:
  """Returns the place and the calls of each OPKIT_OP, by the text of its name."""
  found, rest = {}, iter(code)
  for token in rest:
    if _DECLARED.fullmatch(token.text):
      start, *calls = _calls(rest)
      name = start.partition("Start(")[2].partition(",")[0]
      found[name] = token.place, calls
  return found
