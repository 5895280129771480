"""Build options, whether they come from the command line, TOML or a Python call."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from tf_opkit import _layout
from tf_opkit._errors import BuildError

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | Iterable[Path]

CUDA_SUFFIXES = (".cu", ".cu.cc")
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", *CUDA_SUFFIXES)
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc")


@dataclasses.dataclass(frozen=True)
class BuildOptions:
  """What to build. `tf_opkit.load_sources` documents the fields that users give.

  Attributes:
    quote_dirs: The folders that are searched for includes in quotes.
    portable: Whether the library is independent of TensorFlow's version. After `parse`
      it is None, until `builder.surveyed` has asked the compiler. `surveyed` also sets
      the next two fields, and adds the sources that declare GPU kernels to `gpu_srcs`.
    with_op_h: The sources that include opkit/op.h.
    without_tensorflow: The sources that include none of TensorFlow's headers.
    title: The library's name in messages. By default, it is named after its sources.
  """

  srcs: tuple[str, ...] = ()
  gpu_srcs: tuple[str, ...] = ()
  include_dirs: tuple[str, ...] = ()
  defines: tuple[str, ...] = ()
  copts: tuple[str, ...] = ()
  linkopts: tuple[str, ...] = ()
  nvcc_opts: tuple[str, ...] = ()
  cuda: bool | None = None
  tensorflow_cc: bool = False
  root: str = ""
  _: dataclasses.KW_ONLY  # The remaining fields are internal.
  quote_dirs: tuple[str, ...] = ()
  portable: bool | None = False
  with_op_h: tuple[str, ...] = ()
  without_tensorflow: tuple[str, ...] = ()
  title: str = ""

  @classmethod
  def parse(cls, srcs: Paths, **arguments: Any) -> "BuildOptions":
    """Checks a user's arguments and makes their paths absolute."""
    if unknown := arguments.keys() - DEFAULTS.keys():
      raise TypeError(
        f"A build has no option {min(unknown)!r}. Use {', '.join(DEFAULTS)}."
      )
    given: Any = cls(**arguments)
    root = os.path.abspath(given.root or "")
    if not os.path.isdir(root):
      raise BuildError(f"The root directory {root} does not exist.")
    sources, optional = _sources(srcs, root), _sources(given.gpu_srcs, root)
    if not sources:
      raise BuildError("There is nothing to compile. List a .cc file.")
    needed = [source for source in sources if source.endswith(CUDA_SUFFIXES)]
    include_dirs = _paths(given.include_dirs, root)
    for folder in include_dirs:
      if not os.path.isdir(folder):
        raise BuildError(f"The include directory {folder} does not exist.")
    # Includes may start at the project's root, as they do under Bazel.
    common = os.path.commonpath(
      [os.path.dirname(x) for x in sources + optional]
    )
    is_inside = common.startswith(os.path.join(root, ""))
    quote_dirs = (common, root) if is_inside else (common,)
    return cls(
      srcs=tuple(source for source in sources if source not in needed),
      gpu_srcs=tuple(dict.fromkeys(needed + optional)),
      include_dirs=tuple(include_dirs),
      defines=_defines(given.defines),
      copts=_flags(given.copts),
      linkopts=_flags(given.linkopts),
      nvcc_opts=_flags(given.nvcc_opts),
      cuda=True if needed and given.cuda is None else given.cuda,
      tensorflow_cc=given.tensorflow_cc,
      root=root if given.root else "",
      quote_dirs=quote_dirs,
      portable=None,
    )

  def arguments(self) -> dict[str, Any]:
    """Returns plain data from which `parse` recreates these options."""
    found = {name: getattr(self, name) for name in DEFAULTS}
    if self.cuda and not self.srcs:
      found["srcs"], found["gpu_srcs"] = self.gpu_srcs, ()
    return {
      name: list(value) if isinstance(value, tuple) else value
      for name, value in found.items()
      if value != DEFAULTS[name]
    }

  def host_srcs(self, with_cuda: bool) -> tuple[str, ...]:
    """Returns the C++ compiler's sources. With CUDA, nvcc takes any in both lists."""
    return tuple(x for x in self.srcs if not (with_cuda and x in self.gpu_srcs))

  @property
  def name(self) -> str:
    """The library's name in messages."""
    names = [
      os.path.basename(x) for x in dict.fromkeys(self.srcs + self.gpu_srcs)
    ]
    more = f" and {len(names) - 1} more" if names[1:] else ""
    return self.title or names[0] + more

  @property
  def file(self) -> str:
    """The default file name: the stem of the first source, with .so."""
    first = os.path.basename((self.srcs + self.gpu_srcs)[0])
    return f"{first.partition('.')[0]}.so"

  def with_our_headers(self) -> "BuildOptions":
    """Adds TF OpKit's headers and its overrides of TensorFlow's, as Bazel does."""
    ours = [_layout.WORKSPACE / "tf_ops/portable"]
    if not self.portable:
      ours.insert(0, _layout.WORKSPACE / "third_party/tensorflow/overrides")
    return dataclasses.replace(
      self,
      quote_dirs=(*self.quote_dirs, str(_layout.WORKSPACE)),
      include_dirs=(*self.include_dirs, *map(str, ours)),
    )


# The options that users give.
DEFAULTS = {
  field.name: field.default
  for field in dataclasses.fields(BuildOptions)
  if not field.kw_only
}
# The options that `parse` makes absolute.
PATHS = ("srcs", "gpu_srcs", "include_dirs")


def as_list(paths: Paths) -> list[Path]:
  """Returns one path, or several, as a list."""
  return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _paths(paths: Paths, root: str) -> list[str]:
  joined = (os.path.abspath(os.path.join(root, x)) for x in as_list(paths))
  return list(dict.fromkeys(joined))


def _sources(paths: Paths, root: str) -> list[str]:
  sources = _paths(paths, root)
  for source in sources:
    if not os.path.isfile(source):
      cause = "is not a file" if os.path.exists(source) else "does not exist"
      raise BuildError(f"{source} {cause}. List the source files to build.")
    if not os.access(source, os.R_OK):
      raise BuildError(f"Cannot read {source}: Permission denied.")
    if not source.endswith(SOURCE_SUFFIXES + HEADER_SUFFIXES):
      raise BuildError(
        f"{source} is not a source file: its name must end in one of "
        f"{' '.join(SOURCE_SUFFIXES)}. Give libraries and objects as link options."
      )
  return [source for source in sources if source.endswith(SOURCE_SUFFIXES)]


def _flags(flags: Paths) -> tuple[str, ...]:
  return tuple(os.fspath(flag) for flag in as_list(flags))


def _defines(defines: Iterable[str] | Mapping[str, object]) -> tuple[str, ...]:
  if not isinstance(defines, Mapping):
    return _flags(defines)
  return tuple(
    name
    if value is None
    else f"{name}={int(value) if isinstance(value, bool) else value}"
    for name, value in defines.items()
  )
