"""The sources in a wheel, which compile for a TensorFlow that it has no binary for."""

import functools
import json
import os
import pathlib
import re
import shutil
import sys
from collections.abc import Callable, Iterable

from tf_opkit import _layout
from tf_opkit._errors import BuildError
from tf_opkit._standalone import filenames
from tf_opkit._toolchain import folders, includes
from tf_opkit._toolchain.options import PATHS, BuildOptions

# Whether the project's sdist has the file at an absolute path.
IsReleased = Callable[[str], bool]

_FLAGS = ("copts", "linkopts", "nvcc_opts")
# An absolute path in a flag, unless it is the system's.
_PATH = re.compile(r"(?:^|^-[ILB]|^-i[a-z]+|^-[^D].*[,=])/(?!usr/|lib)")


def _of_project(root: pathlib.Path, paths: Iterable[str]) -> set[str]:
  """Returns the absolute paths of the project's own files among `paths`."""
  installed = [folders.cache(), _layout.PACKAGE, pathlib.Path(sys.prefix)]
  installed = [x for x in installed if not root.is_relative_to(x)]

  @functools.cache
  def is_installed(folder: pathlib.Path) -> bool:
    return folder != root and (
      folder in installed
      or any((folder / x).exists() for x in ("conda-meta", "pyvenv.cfg"))
      or is_installed(folder.parent)
    )

  return {
    str(path)
    for path in (pathlib.Path(os.path.abspath(root / x)) for x in set(paths))
    if path.is_relative_to(root)
    and path.is_file()
    and not is_installed(path.parent)
    and ".so" not in path.suffixes
  }


def used(
  options: BuildOptions, inputs: Iterable[str], is_released: IsReleased
) -> set[str]:
  """Returns the project's files among those that a build read, or raises BuildError."""
  root = pathlib.Path(options.root)
  files = _of_project(root, [*options.srcs, *options.gpu_srcs, *inputs])
  for file in sorted(files):
    if not is_released(file):
      name = os.path.relpath(file, root)
      raise BuildError(
        f"The build reads {name}, which .gitignore or hatch's settings keep out of "
        "the sdist. So the wheel could hold what is private. Do without that file, "
        f"or release it: add artifacts = [{json.dumps('/' + name)}] to "
        "[tool.hatch.build.targets.sdist] in pyproject.toml."
      )
  return files


def add(
  folder: pathlib.Path,
  options: BuildOptions,
  files: Iterable[str],
  is_released: IsReleased,
) -> None:
  """Adds a library's sources, unless its flags work only on this machine.

  Args:
    folder: The library's.
    options: Its options, whose root is the project's.
    files: What `used` gave.
    is_released: Says which other headers may go in.
  """
  root, copy = pathlib.Path(options.root), folder / filenames.SOURCES
  arguments = options.arguments()
  del arguments["root"]
  for name in arguments.keys() & _FLAGS:
    arguments[name] = [
      x.replace(os.path.join(root, ""), "./") for x in arguments[name]
    ]
    if any(map(_PATH.search, arguments[name])):
      return
  # Another version, or CUDA, may include headers that these builds did not.
  reached = includes.reached(
    options.srcs + options.gpu_srcs, options.quote_dirs + options.include_dirs
  )
  for file in {*files, *filter(is_released, _of_project(root, reached))}:
    (path := copy / os.path.relpath(file, root)).parent.mkdir(
      parents=True, exist_ok=True
    )
    shutil.copyfile(file, path)
  for name in arguments.keys() & PATHS:
    paths = map(pathlib.Path, arguments[name])
    arguments[name] = [
      str(x.relative_to(root) if x.is_relative_to(root) else x)
      for x in paths
      if (
        (copy / x.relative_to(root)).exists()
        if x.is_relative_to(root)
        else x.is_relative_to("/usr")
      )
    ]
  (folder / filenames.OPTIONS).write_text(
    json.dumps(arguments, indent=1), "ascii"
  )
