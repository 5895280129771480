"""The table [tool.hatch.build.hooks.opkit] of a project's pyproject.toml."""

import dataclasses
import difflib
import glob
import json
import keyword
import os
import pathlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tf_opkit._build import builder
from tf_opkit._errors import BuildError
from tf_opkit._toolchain.options import DEFAULTS, BuildOptions

_TABLE = "tool.hatch.build.hooks.opkit"

# hatchling reads these in any hook's table.
_HATCHLINGS = (
  "dependencies",
  "enable-by-default",
  "require-runtime-dependencies",
  "require-runtime-features",
)

_SOURCES = ("srcs", "gpu_srcs")
_LISTS = [name for name, default in DEFAULTS.items() if default == ()]
_SWITCHES = ("cuda", "portable", "tensorflow_cc")


@dataclasses.dataclass(frozen=True)
class Command:
  """Builds a library with another build system.

  Attributes:
    line: A command for the shell.
    root: Where it runs.
    output: The path of the library that it writes.
    cuda: Whether that has GPU kernels.
    portable: Whether that fits every TensorFlow.
  """

  line: str
  root: str
  output: str
  cuda: bool
  portable: bool


Library = BuildOptions | Command


def _error(key: str, problem: str) -> BuildError:
  return BuildError(f"In pyproject.toml, {_TABLE}{key} {problem}")


def _check_keys(
  key: str, table: Collection[str], known: Collection[str]
) -> None:
  for name in table:
    if name not in known:
      close = difflib.get_close_matches(name, known, 1)
      advice = (
        f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
      )
      raise _error(key, f"has the unknown key {name!r}. {advice}")


def _strings(key: str, value: object, example: str) -> list[str]:
  items: list[Any] = value if isinstance(value, list) else [value]
  if not all(isinstance(item, str) for item in items):
    raise _error(
      key, f"is {value!r}. Write strings in quotes, as in {example}."
    )
  return items


def _matches(
  key: str, pattern: str, root: pathlib.Path, takes: Callable[[str], bool]
) -> list[str]:
  if not pathlib.Path(os.path.abspath(root / pattern)).is_relative_to(root):
    raise _error(
      key,
      f"names {pattern}, which is outside the project, so no sdist would hold "
      "it. Move it, or pyproject.toml.",
    )
  if (root / pattern).exists():
    return [pattern]
  found = sorted(glob.glob(pattern, root_dir=root, recursive=True))
  if not (found := [x for x in found if takes(os.path.abspath(root / x))]):
    raise _error(
      key,
      f"names {pattern}, but {root} has no such file. Correct it, or see that "
      "the sdist does not exclude it.",
    )
  return found


def _command(key: str, table: Mapping[str, Any], root: pathlib.Path) -> Command:
  _check_keys(key, table, ("command", "output", "cuda", "portable"))
  if not all(isinstance(table.get(x), str) for x in ("command", "output")):
    raise _error(
      key,
      'needs both command = "a line for the shell", and output = "the library '
      'that it builds".',
    )
  output = str(root / table["output"])
  switches = table.get("cuda", False), table.get("portable", False)
  return Command(table["command"], str(root), output, *switches)


def _library(
  module: str, table: object, root: pathlib.Path, takes: Callable[[str], bool]
) -> Library:
  key = f".libraries.{json.dumps(module)}"
  if not isinstance(table, dict):
    raise _error(key, 'must be a table, such as { srcs = ["my_op.cc"] }.')
  if any(isinstance(v, dict) for k, v in table.items() if k != "defines"):
    raise _error(
      key,
      'holds a table. Put a dotted name in quotes: libraries."my_ops._ops".',
    )
  if not all(
    part.isidentifier() and not keyword.iskeyword(part)
    for part in module.split(".")
  ):
    raise _error(key, 'must be named as a module is, such as "my_ops._ops".')
  path = module.replace(".", "/")
  for start in (root, root / "src"):
    for taken in (start / f"{path}.py", start / path / "__init__.py"):
      if taken.exists():
        raise _error(
          key,
          f'would replace {taken}. Choose a new name, such as "{module}._ops".',
        )
  for name in _SWITCHES:
    if not isinstance(table.get(name, False), bool):
      raise _error(f"{key}.{name}", "must be true or false, without quotes.")
  _check_keys(key, table, (*_LISTS, *_SWITCHES, "command", "output"))
  if "command" in table or "output" in table:
    return _command(key, table, root)
  arguments = {"srcs": [], **table}
  if arguments.pop("portable", None) is not None:
    raise _error(
      f"{key}.portable",
      "is detected from `srcs`; remove it. Only a command needs it.",
    )
  for name in set(_LISTS).intersection(table):
    if not (name == "defines" and isinstance(table[name], dict)):
      arguments[name] = _strings(f"{key}.{name}", table[name], '["a", "b"]')
    if name in _SOURCES:
      arguments[name] = [
        path
        for x in arguments[name]
        for path in _matches(f"{key}.{name}", x, root, takes)
      ]
  try:
    return BuildOptions.parse(root=root, **arguments)
  except BuildError as error:
    raise _error(key, f"cannot be built. {error}") from None


def libraries(
  table: Mapping[str, Any],
  root: pathlib.Path,
  takes: Callable[[str], bool] = bool,
) -> dict[str, Library]:
  """Returns what to build for each module, or raises BuildError.

  A pattern matches only the files whose absolute paths `takes` accepts.
  """
  known = ("libraries", "sources", "tensorflow")
  _check_keys("", set(table) - set(_HATCHLINGS), known)
  listed = table.get("libraries")
  if not (listed and isinstance(listed, dict)):
    raise _error(
      "", 'lists no library. Add: libraries."my_ops._ops".srcs = ["my_op.cc"]'
    )
  return {name: _library(name, x, root, takes) for name, x in listed.items()}


def surveyed(library: Library) -> Library:
  """Returns the library with `portable` set, which the preprocessor detects."""
  return library if isinstance(library, Command) else builder.surveyed(library)


def has_sources(table: Mapping[str, Any]) -> bool:
  """Whether the table asks for sources in the wheel."""
  if not isinstance(wanted := table.get("sources", False), bool):
    raise _error(".sources", "must be true or false, without quotes.")
  return wanted


def versions(table: Mapping[str, Any]) -> list[str]:
  """Returns the table's versions of TensorFlow, as they are written."""
  # As a number, 2.20 would be 2.2.
  return _strings(".tensorflow", table.get("tensorflow", []), '["2.20"]')
