"""Reads the commands of a Makefile: its variables, conditions and rules."""

import os
import pathlib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tf_opkit._port.scripts import commands, shell

_ASSIGNMENT = re.compile(
  r"(?:export +|override +)?([\w.-]+)\s*(:*|[?+!])=\s*(.*)"
)
_CONDITION = re.compile(r"(else\s+)?if(n?)(eq|def)\b\s*(.*)")
_MAX_DEPTH = 30  # A variable may refer to itself.


class _Rule(NamedTuple):
  targets: list[str]
  inputs: list[str]
  recipe: list[tuple[int, str]]


def _stem(pattern: str, word: str) -> str | None:
  found = re.fullmatch(re.escape(pattern).replace("%", "(.*)", 1), word)
  return found and "".join(found.groups())


def _substitute(old: str, new: str, words: str) -> str:
  return " ".join(
    word
    if (stem := _stem(old.strip(), word)) is None
    else new.strip().replace("%", stem, 1)
    for word in words.split()
  )


def _filter(patterns: str, words: str, keep: bool) -> str:
  return " ".join(
    word
    for word in words.split()
    if any(_stem(x, word) is not None for x in patterns.split()) == keep
  )


def _each(change: Callable[[str], str], words: str) -> str:
  return " ".join(map(change, words.split()))


_FUNCTIONS: dict[tuple[str, int], Callable[..., str]] = {
  ("addprefix", 2): lambda start, words: _each(
    lambda x: start.strip() + x, words
  ),
  ("addsuffix", 2): lambda end, words: _each(lambda x: x + end.strip(), words),
  ("basename", 1): lambda words: _each(lambda x: os.path.splitext(x)[0], words),
  ("filter", 2): lambda patterns, words: _filter(patterns, words, True),
  ("filter-out", 2): lambda patterns, words: _filter(patterns, words, False),
  ("notdir", 1): lambda words: _each(os.path.basename, words),
  ("patsubst", 3): _substitute,
  ("sort", 1): str,
  ("strip", 1): str.strip,
  ("subst", 3): lambda old, new, text: text.replace(old, new),
}


class _Makefile:
  """What a Makefile defines, on Linux and with an empty environment."""

  def __init__(self, text: str, folder: pathlib.Path) -> None:
    self._folder = folder
    self._variables = {
      "AR": "ar",
      "CC": "cc",
      "CXX": "g++",
      "CURDIR": ".",
      "PWD": ".",
    }
    self._expanded: dict[str, str] = {}
    self._rules: list[_Rule] = []
    self._recipe: list[tuple[int, str]] | None = None  # The current rule's.
    # For each open condition, whether each of its branches so far was taken.
    branches: list[list[bool]] = []
    for offset, line in shell.lines(text):
      code = line.partition("#")[0].strip()
      if found := _CONDITION.fullmatch(code):
        if not (found[1] and branches):
          branches.append([])
        holds = self._holds(found[3], found[4]) != bool(found[2])
        branches[-1].append(holds and not any(branches[-1]))
      elif code == "else" and branches:
        branches[-1].append(not any(branches[-1]))
      elif code == "endif" and branches:
        branches.pop()
      elif code and all(x[-1] for x in branches):
        self._read(line.startswith("\t"), code, offset)

  def _holds(self, test: str, text: str) -> bool:
    if test == "def":
      return bool(self._variables.get(text))
    text = self._expand(text)
    sides = text[1:-1].split(",", 1) if text.startswith("(") else text.split()
    return len({x.strip().strip("\"'") for x in sides}) == 1

  def _read(self, is_indented: bool, code: str, offset: int) -> None:
    if is_indented and self._recipe is not None:
      self._recipe.append((offset, code))
    elif found := _ASSIGNMENT.fullmatch(code):
      self._recipe = None
      name, kind, value = found.groups()
      if kind == "!":
        value = commands.output_of(value)
      elif kind == "+":
        value = f"{self._variables.get(name, '')} {value}"
      elif kind.startswith(":"):
        value = self._expand(value)
      if kind != "?" or name not in self._variables:
        self._variables[name] = value
        self._expanded.clear()
    elif ":" in code:
      head, _, recipe = code.partition(";")
      targets, *more = self._expand(head).replace("::", ":").split(":")
      if len(more) == 2:  # A static pattern rule.
        for target in targets.split():
          inputs = more[1].replace("%", _stem(more[0].strip(), target) or "")
          self._rules.append(_Rule([target], inputs.split(), []))
        targets, more = more[0], more[1:]
      inputs = "".join(more).partition("|")[0]
      self._recipe = [(offset, recipe)]
      self._rules.append(_Rule(targets.split(), inputs.split(), self._recipe))

  def _reference(self, text: str, automatic: dict[str, str], depth: int) -> str:
    name, _, rest = text.partition(" ")
    if name == "shell":
      return commands.output_of(rest)
    if name == "wildcard":
      return " ".join(
        x for y in rest.split() for x in commands.matches(y, self._folder)
      )
    if found := re.fullmatch(r"([^\s:]+):(.*)=(.*)", text):
      start = "" if "%" in found[2] else "%"
      words = self._reference(found[1], automatic, depth)
      return _substitute(start + found[2], start + found[3], words)
    if rest:
      function = _FUNCTIONS.get((name, rest.count(",") + 1))
      return (
        function(*rest.split(",")) if function else commands.output_of(text)
      )
    if name in automatic:
      return automatic[name]
    if name not in self._expanded:
      self._expanded[name] = commands.UNKNOWN
      value = self._variables.get(name, "")
      self._expanded[name] = self._expand(value, automatic, depth + 1)
    return self._expanded[name]

  def _expand(
    self, text: str, automatic: dict[str, str] | None = None, depth: int = 0
  ) -> str:
    if depth > _MAX_DEPTH:
      return commands.UNKNOWN
    # The text of each open reference, and the parentheses that are open in it.
    stack, nesting = [""], [0]
    for token in re.findall(r"\$.|[(){}]|[^$(){}]+", text):
      if token in ("$(", "${"):
        stack.append("")
        nesting.append(0)
      elif token in ")}" and stack[1:] and not nesting[-1]:
        nesting.pop()
        value = self._reference(stack.pop(), automatic or {}, depth)
        stack[-1] = shell.bounded(stack[-1] + value)
      elif token.startswith("$") and token != "$$":
        stack[-1] += self._reference(token[1], automatic or {}, depth)
      else:
        nesting[-1] += (token in "({") - (token in ")}")
        stack[-1] += token.replace("$$", "$")
    return stack[0]

  def all_commands(self) -> Iterator[commands.Command]:
    """Yields the commands of each target, and of each file that one needs."""
    inputs: dict[str, list[str]] = {}
    recipes, patterns = {}, []
    for rule in self._rules:
      has_recipe = any(line for _, line in rule.recipe)
      for target in rule.targets:
        if "%" in target:
          patterns += [(target, rule)] * has_recipe
          continue
        known = inputs.get(target, [])
        inputs[target] = (
          rule.inputs + known if has_recipe else known + rule.inputs
        )
        if has_recipe:
          recipes[target] = rule.recipe
    patterns += [
      (
        "%.o",
        _Rule([], [f"%{x}"], [(0, "c++ $(CPPFLAGS) $(CXXFLAGS) -c $< -o $@")]),
      )
      for x in (".cc", ".cpp", ".c")
    ]
    queue = list(
      dict.fromkeys([*inputs, *(x for y in inputs.values() for x in y)])
    )
    seen = set(queue)
    for target in queue:
      given, recipe, stem = inputs.get(target, []), recipes.get(target), None
      for pattern, rule in patterns if recipe is None else ():
        if (stem := _stem(pattern, target)) is None or pattern == "%":
          continue
        needed = [x.replace("%", stem) for x in rule.inputs]
        if all(
          x.endswith(".o") or x in inputs or os.path.exists(self._folder / x)
          for x in needed
        ):
          given, recipe = needed + given, rule.recipe
          break
      if target.endswith(".so"):
        queue += (
          new := [x for x in given if x not in seen and x.endswith(".o")]
        )
        seen.update(new)
      automatic = dict.fromkeys("^+?", " ".join(given))
      automatic |= {"@": target, "<": "".join(given[:1]), "*": stem or ""}
      self._expanded.clear()
      for offset, line in recipe or ():
        line = self._expand(line, automatic).lstrip("@-+ ")
        yield from shell.Shell(self._folder).read(line, offset)


def read(text: str, folder: pathlib.Path) -> Iterator[commands.Command]:
  """Yields the commands that `make` would run in `folder`, for all targets."""
  return _Makefile(text, folder).all_commands()
