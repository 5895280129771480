"""Tells from a script's compiler commands what each library is made of."""

import dataclasses
import fnmatch
import glob
import os
import pathlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tf_opkit._toolchain import options

UNKNOWN = "\ufffd"  # Stands for what only running the script would tell.

_INPUTS = (*options.SOURCE_SUFFIXES, ".o", ".a")
_NAMES_INPUT = re.compile(r"\.(c|cc|cpp|cxx|cu|o)\b")
_TAKES_VALUE = ("-D", "-I", "-L", "-isystem", "-l", "-o", "-x")
# The build sets these. Those with _ in front worked around old compilers.
_OWN_DEFINE = re.compile(r"_.*|(GOOGLE_CUDA|NDEBUG|EIGEN_MAX_ALIGN_BYTES)\b.*")
_OWN_LIBRARY = re.compile(
  r":?(lib)?(tensorflow.*|cudart.*|protobuf|stdc\+\+|m)"
)
_COPTS = ("-ffast-math", "-fopenmp")
_NVCC_OPTS = re.compile(
  r"--?(use_fast_math|(expt-)?extended-lambda|(ftz|fmad)=\w+)"
)


class Command(NamedTuple):
  """A simple command, where it runs, and its offset in the script."""

  words: list[str]
  folder: pathlib.Path
  offset: int


@dataclasses.dataclass
class Product:
  """An object or a library.

  Attributes:
    offset: Where the script makes it.
    settings: Its options for the wheel hook, with absolute paths.
    missing: The inputs that cannot be told.
  """

  offset: int
  settings: dict[str, list[str]] = dataclasses.field(default_factory=dict)
  missing: list[str] = dataclasses.field(default_factory=list)

  def add(self, key: str, *values: str) -> None:
    """Adds to an option what it does not have yet."""
    self.settings[key] = list(
      dict.fromkeys([*self.settings.get(key, []), *values])
    )

  @property
  def sources(self) -> list[str]:
    """Those for both compilers."""
    return self.settings.get("srcs", []) + self.settings.get("gpu_srcs", [])


def output_of(command: str) -> str:
  """Returns what stands for the output of a command that is not run."""
  if re.search(r"\buname\b", command):
    return "Linux"
  if re.search(r"\b(pwd|dirname)\b", command) and "tensorflow" not in command:
    return "."
  return f"{UNKNOWN}.cc" if _NAMES_INPUT.search(command) else UNKNOWN


def matches(pattern: str, folder: pathlib.Path) -> list[str]:
  """Returns the files that a pattern names, as a shell would."""
  return sorted(glob.glob(pattern, root_dir=folder))


def _arguments(words: list[str]) -> Iterator[tuple[str, str]]:
  """Yields each flag with its value, and each file with no flag."""
  rest = iter(words)
  for word in rest:
    flag = next((x for x in _TAKES_VALUE if word.startswith(x)), "")
    if flag:
      yield flag, word.removeprefix(flag) or next(rest, "")
    else:
      yield (word, "") if word.startswith("-") else ("", word)


def _path(folder: pathlib.Path, word: str) -> str:
  return os.path.normpath(folder / word)


def _product(
  command: Command, inputs: list[str], root: pathlib.Path
) -> Product:
  product, arguments = Product(command.offset), list(_arguments(command.words))
  for word in inputs:
    path = _path(command.folder, word)
    if not word.endswith(options.SOURCE_SUFFIXES):
      product.add("objects", path)
    elif not (os.path.isfile(path) and pathlib.Path(path).is_relative_to(root)):
      product.missing.append(word)
    elif word.endswith(options.CUDA_SUFFIXES) or ("-x", "cu") in arguments:
      product.add("gpu_srcs", path)
    else:
      product.add("srcs", path)
  for flag, value in arguments:
    path = _path(command.folder, value)
    if UNKNOWN in value:
      continue
    if flag == "-D" and not _OWN_DEFINE.fullmatch(value):
      product.add("defines", value)
    elif flag in ("-I", "-isystem"):
      if os.path.isdir(path) and pathlib.Path(path).is_relative_to(root):
        product.add("include_dirs", path)
    elif flag == "-l" and not _OWN_LIBRARY.fullmatch(value):
      product.add("linkopts", flag + value)
    elif flag in _COPTS:
      product.add("copts", flag)
    elif _NVCC_OPTS.fullmatch(flag):
      product.add("nvcc_opts", flag)
  return product


def libraries(
  commands: Iterable[Command], root: pathlib.Path
) -> dict[pathlib.Path, Product]:
  """Returns each .so that commands build. Of two ways, the one with more sources."""
  objects: dict[str, Product] = {}
  linked = []
  for command in commands:
    arguments = list(_arguments(command.words))
    output = next((value for flag, value in arguments if flag == "-o"), "")
    inputs = [
      each
      for flag, word in arguments
      if not flag and word.endswith(_INPUTS)
      for each in (
        word.endswith(options.SOURCE_SUFFIXES) and matches(word, command.folder)
      )
      or [word]
    ]
    if output.endswith(".so"):
      linked.append(
        (_path(command.folder, output), _product(command, inputs, root))
      )
    elif output:
      objects[_path(command.folder, output)] = _product(command, inputs, root)
    elif "-c" in command.words:
      for word in inputs:
        path = _path(command.folder, f"{pathlib.Path(word).stem}.o")
        objects[path] = _product(command, [word], root)
  found: dict[pathlib.Path, Product] = {}
  for path, library in linked:
    names = library.settings.pop("objects", [])
    for name in names:
      made = [name] if name in objects else fnmatch.filter(objects, name)
      library.missing += [] if made else [os.path.basename(name)]
      for part in map(objects.__getitem__, made):
        library.missing += part.missing
        for key, values in part.settings.items():
          if key == "objects":
            names += [x for x in values if x not in names]
          else:
            library.add(key, *values)
    other = found.setdefault(pathlib.Path(path), library)
    if rank(library) > rank(other):
      found[pathlib.Path(path)] = library
  return found


def rank(library: Product) -> tuple[bool, int]:
  """Orders the ways to build one library."""
  return not library.missing, len(library.sources)
