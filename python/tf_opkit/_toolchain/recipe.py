"""What to build, checked and made absolute."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from tf_opkit import _layout
from tf_opkit._toolchain import errors, includes

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | Iterable[Path]
Defines: TypeAlias = Iterable[str] | Mapping[str, object]

CUDA = (".cu", ".cu.cc")
COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", *CUDA)
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc")

NO_GPU = (
  "A portable op runs only on the CPU, so it takes no CUDA. For a GPU kernel, write "
  "a classic op, as `opkit new --cuda` does."
)


@dataclasses.dataclass(frozen=True)
class Recipe:
  """The arguments of `load_sources`, which documents them."""

  srcs: tuple[str, ...]
  gpu_srcs: tuple[str, ...] = ()
  roots: tuple[str, ...] = ()  # Searched for includes in quotes.
  include_dirs: tuple[str, ...] = ()
  defines: tuple[str, ...] = ()
  copts: tuple[str, ...] = ()
  linkopts: tuple[str, ...] = ()
  nvcc_opts: tuple[str, ...] = ()
  cuda: bool | None = None
  tensorflow_cc: bool = False
  folder: str = ""  # Where the tools run, if not in the current one.
  portable: bool = False  # Whether it is built for no TensorFlow in particular.
  title: str = ""  # What to call it, if not by its sources.

  @property
  def name(self) -> str:
    """What messages call the library."""
    names = [os.path.basename(source) for source in self.srcs + self.gpu_srcs]
    more = f" and {len(names) - 1} more" if names[1:] else ""
    return self.title or names[0] + more

  @property
  def file(self) -> str:
    """The library's usual file name: the first source's, with .so."""
    first = os.path.basename((self.srcs + self.gpu_srcs)[0])
    return f"{first.partition('.')[0]}.so"

  def with_helpers(self) -> "Recipe":
    """Adds the headers that Bazel gives sources: ours, and our overrides."""
    overrides = _layout.WORKSPACE / "third_party/tensorflow/overrides"
    return dataclasses.replace(
      self,
      roots=(*self.roots, str(_layout.WORKSPACE)),
      include_dirs=(
        *self.include_dirs,
        *[str(overrides)] * (not self.portable),
        str(_layout.WORKSPACE / "tf_ops/portable"),
      ),
    )


def _paths(paths: Paths, start: str) -> list[str]:
  items = [paths] if isinstance(paths, str | os.PathLike) else paths
  joined = (os.path.abspath(os.path.join(start, path)) for path in items)
  return list(dict.fromkeys(joined))


def _sources(paths: Paths, start: str) -> list[str]:
  sources = _paths(paths, start)
  for source in sources:
    if not os.path.isfile(source):
      cause = "is not a file" if os.path.exists(source) else "does not exist"
      raise errors.BuildError(
        f"{source} {cause}. List the source files to build."
      )
    if not source.endswith(COMPILED + HEADERS):
      raise errors.BuildError(
        f"{source} is not a source file: its name must end in one of "
        f"{' '.join(COMPILED)}. Give libraries and objects as link options."
      )
  return [source for source in sources if source.endswith(COMPILED)]


def _flags(flags: Iterable[str]) -> tuple[str, ...]:
  return (flags,) if isinstance(flags, str) else tuple(map(os.fspath, flags))


def make(
  srcs: Paths,
  *,
  gpu_srcs: Paths = (),
  include_dirs: Paths = (),
  defines: Defines = (),
  copts: Iterable[str] = (),
  linkopts: Iterable[str] = (),
  nvcc_opts: Iterable[str] = (),
  cuda: bool | None = None,
  tensorflow_cc: bool = False,
  root: Path | None = None,
) -> Recipe:
  """Returns a user's arguments as a recipe, or raises BuildError."""
  start = os.path.abspath("" if root is None else root)
  if not os.path.isdir(start):
    raise errors.BuildError(f"The root folder {start} does not exist.")
  sources, optional = _sources(srcs, start), _sources(gpu_srcs, start)
  if not sources:
    raise errors.BuildError("There is nothing to compile. List a .cc file.")
  needed = [source for source in sources if source.endswith(CUDA)]
  for folder in (folders := _paths(include_dirs, start)):
    if not os.path.isdir(folder):
      raise errors.BuildError(f"The include folder {folder} does not exist.")
  if isinstance(defines, Mapping):
    defines = [
      name
      if value is None
      else f"{name}={int(value) if isinstance(value, bool) else value}"
      for name, value in defines.items()
    ]
  # Includes may start at the project's root, as they do under Bazel.
  roots = [os.path.commonpath([os.path.dirname(s) for s in sources + optional])]
  if roots[0].startswith(os.path.join(start, "")):
    roots.append(start)
  searched = [*roots, *folders]
  try:
    portable = not tensorflow_cc and includes.are_portable(sources, searched)
  except OSError as error:
    raise errors.BuildError(
      f"Cannot read {error.filename}: {error.strerror}."
    ) from None
  if portable and (cuda or needed or optional):
    raise errors.BuildError(NO_GPU)
  return Recipe(
    srcs=tuple(source for source in sources if source not in needed),
    gpu_srcs=tuple(dict.fromkeys(needed + optional)),
    roots=tuple(roots),
    include_dirs=tuple(folders),
    defines=_flags(defines),
    copts=_flags(copts),
    linkopts=_flags(linkopts),
    nvcc_opts=_flags(nvcc_opts),
    cuda=True if needed and cuda is None else cuda,
    tensorflow_cc=tensorflow_cc,
    folder="" if root is None else start,
    portable=portable,
  )
