"""Reads the files of a library's folder."""

import collections
import os
import pathlib
from collections.abc import Iterator, Sequence

from tf_opkit._port.source import Source
from tf_opkit._toolchain import options

CPP_SUFFIXES = options.SOURCE_SUFFIXES + options.HEADER_SUFFIXES
BUILD_NAMES = ("BUILD", "BUILD.bazel")
MAKE_NAMES = ("GNUmakefile", "Makefile", "makefile")
WORKSPACE_NAMES = ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel")
PROJECT_NAMES = ("CMakeLists.txt", "pyproject.toml", "setup.py")

_SUFFIXES = (*CPP_SUFFIXES, ".bash", ".bzl", ".py", ".sh")
_NAMES = (*BUILD_NAMES, *MAKE_NAMES, *WORKSPACE_NAMES, *PROJECT_NAMES)
_ENVIRONMENT_MARKS = ("conda-meta", "pyvenv.cfg")
# The folders of TensorFlow's tree that op libraries lived in. Its wheel has none.
_OLD_PARENTS = (
  ("tensorflow", "contrib"),
  ("tensorflow", "examples"),
  ("tensorflow", "g3doc", "how_tos"),
  ("tensorflow", "models"),
)


def _read(folder: pathlib.Path) -> Iterator[Source]:
  with os.scandir(folder) as found:
    entries = {x.name: x for x in found}
  if any(name in entries for name in _ENVIRONMENT_MARKS):
    return
  for name, entry in sorted(entries.items()):
    if name.startswith(".") or name == "site-packages":
      continue
    if entry.is_dir(follow_symlinks=False):
      yield from _read(folder / name)
    elif (name.endswith(_SUFFIXES) or name in _NAMES) and entry.is_file():
      path = folder / name
      yield Source(path, b"" if entry.is_symlink() else path.read_bytes())


def path_below_old_parent(parts: Sequence[str]) -> tuple[str, ...]:
  """Returns `a/b` for a path such as `tensorflow/contrib/a/b`, or else ()."""
  for home in _OLD_PARENTS:
    if tuple(parts[: len(home)]) == home:
      return tuple(parts[len(home) :])
  is_user_op = "user_ops" in parts[1:3] and parts[0] == "tensorflow"
  if is_user_op and parts[1] != "python":
    return tuple(parts[parts.index("user_ops") :])
  return ()


class Tree:
  """The files that the port can read, except in hidden folders and environments.

  Attributes:
    root: The library's folder.
    workspace: The Bazel workspace that holds it, if any.
    sources: By path. A link counts as empty, so nothing is written through it.
  """

  def __init__(self, root: pathlib.Path) -> None:
    self.root = root = root.resolve()
    self.workspace = next(
      (
        folder
        for folder in (root, *root.parents)
        if any((folder / name).is_file() for name in WORKSPACE_NAMES)
      ),
      None,
    )
    self.sources = {x.path: x for x in _read(root)}
    self._by_ending = collections.defaultdict(list)
    for path, source in self.sources.items():
      for index in range(len(path.parts)):
        self._by_ending[path.parts[index:]].append(path)
      if "\0" in source.text:
        source.text = ""
        source.report_unfixed(
          0, "This is UTF-16, or not text. Save it as UTF-8."
        )
      elif not source.data and not path.resolve().is_relative_to(root):
        source.report_unfixed(
          0, "This symlink leaves the directory. Port its target."
        )

  def named(self, names: Sequence[str]) -> list[Source]:
    """Returns the files that have one of the names."""
    return [self.sources[x] for name in names for x in self.ending([name])]

  def with_suffix(self, suffixes: str | tuple[str, ...]) -> list[Source]:
    """Returns the files whose names end with one of the suffixes."""
    return [x for x in self.sources.values() if x.path.name.endswith(suffixes)]

  def ending(self, parts: Sequence[str]) -> list[pathlib.Path]:
    """Returns the paths whose last parts are these."""
    return self._by_ending.get(tuple(parts), [])

  def moved(self, parts: Sequence[str]) -> pathlib.Path | None:
    """Returns the library's file that had this path in TensorFlow's tree."""
    rest = path_below_old_parent(parts)
    found = self.ending(rest) if rest[1:] else []
    return found[0] if len(found) == 1 else None
