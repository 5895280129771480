"""The sources in a wheel, which compile for a TensorFlow that it has no binary for."""

import functools
import json
import os
import pathlib
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator

from tf_opkit import _layout, _text
from tf_opkit._errors import BuildError
from tf_opkit._runtime import filenames
from tf_opkit._toolchain import (
  commands,
  compiler,
  folders,
  preprocessor,
  target,
)
from tf_opkit._toolchain.options import (
  HEADER_SUFFIXES,
  PATHS,
  SOURCE_SUFFIXES,
  BuildOptions,
)
from tf_opkit._toolchain.plan import Plan

# Whether the project's sdist has the file at an absolute path.
IsReleased = Callable[[str], bool]

SUFFIXES = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, ".inl", ".ipp", ".tcc")

_FLAGS = ("copts", "linkopts", "nvcc_opts")
# A path in a flag that is absolute, or that may lead up and out of the project.
_PATH = re.compile(
  r"(?:^|^@|^-[ILB]|^-i[a-z]+|^-[^D].*[,=])((?:/|(?:[\w.]+/)*\.\.)[^,]*)"
)
_SYSTEM = ("/usr", "/lib", "/lib64")
_INCLUDE = re.compile(r'#\s*include\s*["<]([^">\r\n\0]+)')


def refusal(cause: str) -> BuildError:
  """Returns the error for sources that would be incomplete in the wheel."""
  return BuildError(
    f"sources = true asks for sources that compile anywhere, but {cause}. Build it "
    "from files in the project alone, or remove sources = true."
  )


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
  }


def _is_shared_library(path: str) -> bool:
  return ".so" in pathlib.Path(path).suffixes


def used(
  options: BuildOptions, inputs: Iterable[str], is_released: IsReleased
) -> set[str]:
  """Returns the project's files among those that a build read, or raises BuildError."""
  root = pathlib.Path(options.root)
  files = _of_project(root, [*options.srcs, *options.gpu_srcs, *inputs])
  files = {x for x in files if not _is_shared_library(x)}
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


def _reached(options: BuildOptions) -> list[str]:
  """Returns the sources and the files that they include, under any #if.

  The preprocessor cannot tell which branches another TensorFlow will take.
  """
  files = list(options.srcs + options.gpu_srcs)
  searched = options.quote_dirs + options.include_dirs
  seen = set(map(os.path.realpath, files))
  for file in files:
    for name in _INCLUDE.findall(_text.read(file)):
      for folder in (os.path.dirname(file), *searched):
        real = os.path.realpath(path := os.path.join(folder, name))
        if os.path.isfile(path) and real not in seen:
          seen.add(real)
          files.append(path)
  return files


def _included(options: BuildOptions) -> Iterator[str]:
  """Yields the user's headers, but not those of TensorFlow or the compiler."""
  plan = Plan(target.PORTABLE, compiler.find(), options)
  run = functools.partial(commands.run, cwd=options.root)
  for source in options.srcs + options.gpu_srcs:
    command = plan.preprocess(source, source in options.gpu_srcs)
    yield from preprocessor.headers(command, source, run, system=False)
  yield from _reached(options)


def _refuse_unless_whole(
  options: BuildOptions, inputs: Collection[str], files: Collection[str]
) -> None:
  """Raises if the build depends on anything but `files` and system directories."""
  root = pathlib.Path(options.root)

  def is_outside(path: str) -> bool:
    whole = pathlib.Path(os.path.abspath(root / path))
    return not any(map(whole.is_relative_to, (options.root, *_SYSTEM)))

  for folder in filter(is_outside, options.include_dirs):
    raise refusal(f"include_dirs names {folder}, which is outside the project")
  for name in _FLAGS:
    for flag in getattr(options, name):
      if (found := _PATH.search(flag)) and is_outside(found[1]):
        raise refusal(f"{name} has {flag}, which is outside the project")
  read = {os.path.abspath(root / x) for x in inputs}
  needed = {os.path.abspath(root / x) for x in _included(options)} & read
  needed |= set(filter(_is_shared_library, _of_project(root, read)))
  for file in sorted(needed.difference(files)):
    if is_outside(file) or pathlib.Path(file).is_relative_to(root):
      raise refusal(
        f"the build reads {file}, which is a shared library or is not the project's own"
      )


def add(
  folder: pathlib.Path,
  options: BuildOptions,
  inputs: Collection[str],
  is_released: IsReleased,
) -> None:
  """Adds all of a library's sources, or raises BuildError.

  Args:
    folder: The library's directory in the wheel.
    options: Its options, whose `root` is the project's directory.
    inputs: The files that its builds read.
    is_released: Says which other headers may go in.
  """
  root, copy = pathlib.Path(options.root), folder / filenames.SOURCES
  files = used(options, inputs, is_released)
  _refuse_unless_whole(options, inputs, files)
  arguments = options.arguments()
  del arguments["root"]
  for name in arguments.keys() & _FLAGS:
    arguments[name] = [
      re.sub(rf"{re.escape(str(root))}(?=[/,]|$)", ".", x)
      for x in arguments[name]
    ]
  reached = _reached(options)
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
      if not x.is_relative_to(root) or (copy / x.relative_to(root)).exists()
    ]
  (folder / filenames.OPTIONS).write_text(
    json.dumps(arguments, indent=1), "ascii"
  )
