"""Reads a shell script's commands. It takes every branch, and repeats no loop."""

import os
import pathlib
import re
import shlex
from collections.abc import Iterator

from tf_opkit._port.scripts import commands

_LINE = re.compile(r"(?:\\\r?\n|[^\r\n])+")
_SUBSTITUTION = re.compile(
  r"""`[^`]*`|\$\((?:'[^']*'|[^()']|\((?:[^()]|\([^()]*\))*\))*\)"""
)
_VARIABLE = re.compile(
  r"\$(?:(\w+)|\{(\w+)(?:\[[@*]\]|:?[-=]([^{}]*))?\}|\{[^{}]*\})"
)
_ASSIGNMENT = re.compile(r"(\w+)(\+?)=(.*)", re.DOTALL)
_PREFIXES = ("!", "{", "declare", "do", "else", "export", "if", "local", "then")
_MAX_VALUE_LENGTH = 100_000  # A variable may double with each line.


def lines(text: str) -> Iterator[tuple[int, str]]:
  """Yields the offset and the text of each line, joined with its continuations."""
  for found in _LINE.finditer(text):
    yield found.start(), re.sub(r"\\\r?\n", " ", found[0])


def bounded(value: str) -> str:
  """Returns a variable's value, unless it is too long to be a list of files."""
  return value if len(value) < _MAX_VALUE_LENGTH else f"{commands.UNKNOWN}.cc"


def _simple_commands(line: str) -> Iterator[list[str]]:
  line = _SUBSTITUTION.sub(lambda x: commands.output_of(x[0]), line)
  # Treat an array as a string of words.
  line = re.sub(
    r"(?<==)\(([^()]*)\)", lambda x: '"' + x[1].replace('"', "") + '"', line
  )
  lexer = shlex.shlex(line, posix=True, punctuation_chars="();&|")
  lexer.whitespace_split = True
  words: list[str] = []
  try:
    for word in lexer:
      if word and not word.strip("();&|"):
        yield words
        words = []
      elif words or word not in _PREFIXES:
        words.append(word)
  except ValueError:  # A quote that goes on in the next line.
    return
  yield words


class Shell:
  """The variables and the current folder of a script."""

  def __init__(self, folder: pathlib.Path) -> None:
    self._folder, self._earlier = folder, list[pathlib.Path]()
    self._variables = {"PWD": "."}

  def _value(self, found: re.Match[str]) -> str:
    default = commands.UNKNOWN if found[3] is None else found[3]
    return self._variables.get(found[1] or found[2], default)

  def _expand(self, word: str) -> str:
    return bounded(_VARIABLE.sub(self._value, word))

  def read(self, line: str, offset: int) -> Iterator[commands.Command]:
    """Yields the commands of one line."""
    outer = self._folder
    for words in _simple_commands(line):
      while words and (found := _ASSIGNMENT.fullmatch(words[0])):
        start = self._variables.get(found[1], "") + " " if found[2] else ""
        self._variables[found[1]] = bounded(start + self._expand(found[3]))
        del words[0]
      words = [
        each
        for word in words
        for each in (self._expand(word).split() if "$" in word else [word])
      ]
      if words[:1] in (["cd"], ["pushd"]) and words[1:] not in ([], ["-"]):
        self._earlier.append(self._folder)
        self._folder = pathlib.Path(os.path.normpath(self._folder / words[1]))
      elif words[:1] in (["cd"], ["popd"]) and self._earlier:
        self._folder = self._earlier.pop()
      elif words[:1] == ["for"] and words[1:]:
        self._variables.pop(words[1], None)
      elif words and words[0] not in ("echo", "printf"):
        yield commands.Command(words, self._folder, offset)
    if line.lstrip().startswith("("):
      self._folder = outer


def read(text: str, folder: pathlib.Path) -> Iterator[commands.Command]:
  """Yields the commands of a script that runs in `folder`."""
  shell = Shell(folder)
  for offset, line in lines(text):
    if not line.lstrip().startswith("#"):
      yield from shell.read(line, offset)
