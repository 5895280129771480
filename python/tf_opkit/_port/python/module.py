"""Finds the imports and names in a file of Python 2 or 3.

`ast` refuses Python 2, and `tokenize` takes over a second for 100,000 lines. So
comments and strings are blanked, and patterns search the code that is left.
"""

import ast
import contextlib
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from tf_opkit._port.source import Source

_NOT_CODE = re.compile(
  r"#[^\r\n]*|\\\r?\n|"
  + "|".join(
    rf"{q * 3}[^{q}\\]*(?:(?:\\.|{q}(?!{q * 2}))[^{q}\\]*)*(?:{q * 3})?"
    rf"|{q}[^{q}\\\n]*(?:\\(?:\r\n|.)[^{q}\\\n]*)*{q}?"
    for q in "\"'"
  ),
  re.DOTALL,
)
_IMPORT = re.compile(r"[\n;:][ \t]*((?:from[ \t]+[\w.]+[ \t]*)?import\b)")
_STRUCTURE = re.compile(r"[][(){};\n]")
_DEFINES_OPS = re.compile(
  r"(?:load_op_library|Register(?:Gradient|Shape)|NoGradient|NotDifferentiable"
  r"|no_gradient)[ \t]*\("
)


class Name(NamedTuple):
  """What an import takes: `from a import b as c` has "a", "b" and "c"."""

  package: str
  name: str
  alias: str | None

  @property
  def dotted(self) -> str:
    """Its full name."""
    return f"{self.package}.{self.name}" if self.package else self.name

  def __str__(self) -> str:
    start = f"from {self.package} " if self.package else ""
    return f"{start}import {self.name}" + (
      f" as {self.alias}" if self.alias else ""
    )


class Import(NamedTuple):
  """An import statement."""

  start: int
  end: int
  names: list[Name]


class Use(NamedTuple):
  """A name such as `tf.test.main`, and its full name by the file's imports."""

  start: int
  end: int
  dotted: str


def _blank(found: re.Match[str]) -> str:
  """Returns spaces in place of a comment or a string. A string keeps its quotes."""
  size = found.end() - found.start()
  if found[0][0] in "#\\" or size < 2:
    return " " * size
  return f'"{" " * (size - 2)}"'


@functools.lru_cache(maxsize=4096)
def _names(statement: str) -> list[Name]:
  with contextlib.suppress(SyntaxError, ValueError):
    node = ast.parse(statement).body[0]
    if isinstance(node, ast.ImportFrom):
      package = "." * node.level + (node.module or "")
      return [Name(package, x.name, x.asname) for x in node.names]
    if isinstance(node, ast.Import):
      return [Name("", x.name, x.asname) for x in node.names]
  return []


class Module:
  """A Python file.

  Attributes:
    code: Its text at the same offsets, with comments and strings blanked.
    defines_ops: Whether it loads a library, or registers something for an op.
    bound: The full name of each name that it imports.
  """

  def __init__(self, source: Source) -> None:
    self.source, self.path = source, source.path
    text = re.sub(r"\r(?!\n)", "\n", source.text)
    self.code = _NOT_CODE.sub(_blank, text).replace("\r", " ")
    self.defines_ops = bool(_DEFINES_OPS.search(self.code))
    self.imports = []
    for found in _IMPORT.finditer(f"\n{self.code}"):
      end = self.statement_end(start := found.start(1) - 1)
      self.imports.append(Import(start, end, _names(self.code[start:end])))
    self.bound = {}
    for name in (x for each in self.imports for x in each.names):
      if name.alias or name.package:
        self.bound[name.alias or name.name] = name.dotted
      else:
        top = name.name.partition(".")[0]
        self.bound[top] = top
    self._defined: set[str] = set()
    self._functions: dict[str, str] = {}

  def _closing(self, start: int, ends: str) -> int:
    depth = 0
    for found in _STRUCTURE.finditer(self.code, start):
      depth += (found[0] in "([{") - (found[0] in ")]}")
      if depth <= 0 and found[0] in ends:
        return found.start()
    return len(self.code)

  def statement_end(self, start: int, ends: str = ";\n") -> int:
    """Returns where the code of a simple statement ends."""
    return start + len(self.code[start : self._closing(start, ends)].rstrip())

  def call_end(self, start: int) -> int:
    """Returns the offset after the next pair of parentheses."""
    return self._closing(start, ")") + 1

  def line_end(self, start: int) -> int:
    """Returns the end of a logical line, after its comment."""
    end = self._closing(start, "\n")
    return end - self.source.text.endswith("\r", 0, end)

  def indent(self, offset: int) -> str | None:
    """Returns what is before a statement on its line, or None if that is code."""
    before = self.source.text[self.source.line_start(offset) : offset]
    return None if before.strip() else before

  @functools.cached_property
  def indent_unit(self) -> str:
    """One level of the file's indentation."""
    found = re.search(r": *\n\s*?([ \t]+)\S", self.code)
    return found[1] if found else "  "

  @functools.cached_property
  def uses(self) -> list[Use]:
    """The uses of what is imported from TensorFlow."""
    names = [
      k for k, v in self.bound.items() if v.split(".")[0] == "tensorflow"
    ]
    if not names:
      return []
    parts, done = list[str](), 0
    for start, end, _ in self.imports:
      parts += self.code[done:start], " " * (end - max(start, done))
      done = max(end, done)
    code = "".join([*parts, self.code[done:]])
    pattern = rf"(?<![\w.])({'|'.join(map(re.escape, names))})\b((?:\.\w+)*)"
    return [
      Use(*x.span(), self.bound[x[1]] + x[2])
      for x in re.finditer(pattern, code)
    ]

  def strings(self, start: int, end: int) -> Iterator[str]:
    """Yields what stands between quotes in a range, as it is written."""
    for found in re.compile('" *"').finditer(self.code, start, end):
      yield self.source.text[found.start() + 1 : found.end() - 1]

  def define_function(self, name: str, text: str, first_use: int) -> str:
    """Adds a function from a template with {name}, and returns the name it got."""
    if name not in self._functions:
      free = name
      while re.search(rf"\b{free}\b", self.code):
        free += "_"
      self._functions[name] = free
      text = text.format(name=free).replace("  ", self.indent_unit)
      self.define(f"\n\n{text.rstrip()}", first_use)
    return self._functions[name]

  def define(self, text: str, first_use: int) -> None:
    """Adds top-level code, once, after the imports that precede its first use."""
    if text in self._defined:
      return
    self._defined.add(text)
    ends = [
      end
      for x in self.imports
      if self.indent(x.start) == ""
      and (end := self.line_end(x.start)) < first_use
    ]
    if ends:
      is_crowded = re.compile(r" ?\n *\S").match(self.code, ends[-1])
      gap = "\n" if is_crowded and "\n" in text else ""
      self.source.replace(ends[-1], ends[-1], f"\n{text}{gap}")
    else:
      found = re.search(r'(?m)^(?![rRuU]?")\S', self.code)
      start = found.start() if found else 0
      self.source.replace(start, start, f"{text.lstrip()}\n")

  def tensorflow(self, first_use: int) -> str:
    """Returns the file's name for TensorFlow, and imports it if there is none."""
    for each in self.imports:
      for name in each.names:
        if (
          name.dotted == "tensorflow"
          and each.start < first_use
          and self.indent(each.start) == ""
        ):
          return name.alias or name.name
    alias = "_tf" if re.search(r"\btf\b", self.code) else "tf"
    self.define(f"import tensorflow as {alias}", first_use)
    return alias
