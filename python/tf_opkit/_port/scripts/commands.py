"""Works out each library's sources and flags from a script's compiler commands."""

import dataclasses
import fnmatch
import glob
import os
import pathlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tf_opkit._port.source import Source
from tf_opkit._toolchain import options

UNKNOWN = "\ufffd"  # A value that only running the script would reveal.

_INPUTS = (*options.SOURCE_SUFFIXES, ".o", ".a")
_NAMES_INPUT = re.compile(r"\.(c|cc|cpp|cxx|cu|o)\b")
_CHANGES_MACROS = ("-U", "-imacros", "-include")
_TAKES_VALUE = (
  "-D",
  "-I",
  "-L",
  "-isystem",
  "-l",
  "-o",
  "-x",
  *_CHANGES_MACROS,
)
# The build sets these, or they worked around old compilers.
_OWN_DEFINE = re.compile(
  r"(GOOGLE_CUDA|NDEBUG|EIGEN_MAX_ALIGN_BYTES|_FORCE_INLINES|_FORTIFY_SOURCE"
  r"|_GLIBCXX_\w+|_\w+_H_INCLUDED|__\w+)\b.*"
)
_OWN_LIBRARY = re.compile(
  r":?(lib)?(tensorflow.*|cudart.*|protobuf|stdc\+\+|m)"
)
# The flags that change what a kernel computes.
_COPTS = re.compile(
  r"-Ofast|-f(no-)?(fast-math|finite-math-only|fp-contract=\w+|openmp"
  r"|single-precision-constant|strict-(aliasing|overflow)|(un)?signed-char"
  r"|unsafe-math-optimizations|wrapv)"
)
_NVCC_OPTS = re.compile(
  r"--?(use_fast_math|(expt-)?extended-lambda|(ftz|fmad|prec-div|prec-sqrt)=\w+)"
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
    script: The script that builds it.
    offset: The position of its command in the script.
    settings: Its options for the wheel hook, with absolute paths.
    missing: The inputs that could not be determined.
    left_out: The flags that may matter, and that `settings` lacks.
    defines_of: Each source that is compiled, with the macros of that command.
  """

  script: Source
  offset: int
  settings: dict[str, list[str]] = dataclasses.field(default_factory=dict)
  missing: list[str] = dataclasses.field(default_factory=list)
  left_out: list[str] = dataclasses.field(default_factory=list)
  defines_of: list[tuple[str, list[str]]] = dataclasses.field(
    default_factory=list
  )

  def add(self, key: str, *values: str) -> None:
    """Appends values to an option, without duplicates."""
    self.settings[key] = list(
      dict.fromkeys([*self.settings.get(key, []), *values])
    )

  @property
  def sources(self) -> list[str]:
    """The sources for both the C++ compiler and nvcc."""
    return self.settings.get("srcs", []) + self.settings.get("gpu_srcs", [])


def output_of(command: str) -> str:
  """Returns a placeholder for the output of a command, without running it."""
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
  command: Command, inputs: list[str], script: Source, root: pathlib.Path
) -> Product:
  product = Product(script, command.offset)
  arguments = list(_arguments(command.words))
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
    if flag in ("-D", "-U") and _OWN_DEFINE.fullmatch(value):
      continue
    if flag in _CHANGES_MACROS or (flag == "-D" and UNKNOWN in value):
      product.left_out.append(f"{flag} {value.replace(UNKNOWN, '...')}")
    elif UNKNOWN in value:
      continue
    elif flag == "-D":
      product.add("defines", value)
    elif flag in ("-I", "-isystem"):
      if os.path.isdir(path) and pathlib.Path(path).is_relative_to(root):
        product.add("include_dirs", path)
    elif flag == "-l" and not _OWN_LIBRARY.fullmatch(value):
      product.add("linkopts", flag + value)
    elif _COPTS.fullmatch(flag):
      product.add("copts", flag)
    elif _NVCC_OPTS.fullmatch(flag):
      product.add("nvcc_opts", flag)
  defines = product.settings.get("defines", [])
  product.defines_of = [(x, defines) for x in product.sources]
  return product


def _inputs(command: Command) -> list[str]:
  words = [
    x
    for flag, x in _arguments(command.words)
    if not flag and x.endswith(_INPUTS)
  ]
  return [
    each
    for word in words
    for each in (
      word.endswith(options.SOURCE_SUFFIXES) and matches(word, command.folder)
    )
    or [word]
  ]


def products(
  commands: Iterable[Command], script: Source, root: pathlib.Path
) -> Iterator[tuple[str, Product]]:
  """Yields the path of each file that commands make, and what it is made of."""
  for command in commands:
    inputs = _inputs(command)
    output = next(
      (x for flag, x in _arguments(command.words) if flag == "-o"), ""
    )
    if command.words[0].endswith("ar") and inputs:
      made = {inputs[0]: inputs[1:]} if inputs[0].endswith(".a") else {}
    elif output:
      made = {output: inputs}
    else:
      compiled = inputs if "-c" in command.words else []
      made = {f"{pathlib.Path(x).stem}.o": [x] for x in compiled}
    for name, parts in made.items():
      yield _path(command.folder, name), _product(command, parts, script, root)


def link(library: Product, objects: Mapping[str, Product]) -> None:
  """Adds to a library what its objects and archives are made of."""
  names = library.settings.pop("objects", [])
  for name in names:
    made = [name] if name in objects else fnmatch.filter(objects, name)
    library.missing += [] if made else [os.path.basename(name)]
    for part in map(objects.__getitem__, made):
      library.missing += part.missing
      library.left_out += part.left_out
      library.defines_of += part.defines_of
      for key, values in part.settings.items():
        if key == "objects":
          names += [x for x in values if x not in names]
        else:
          library.add(key, *values)
