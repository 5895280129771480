"""Fills a directory with the files that the hook adds to a wheel."""

import os
import pathlib
import shutil
from collections.abc import Iterable, Mapping, Sequence

from tf_opkit._binary import elf
from tf_opkit._runtime import filenames
from tf_opkit._ship import (
  binaries,
  editable_finder,
  manylinux,
  op_module,
  other_platforms,
  scrubbing,
  settings,
  sources,
  vendoring,
)
from tf_opkit._toolchain import platforms
from tf_opkit._toolchain.options import BuildOptions


def add_finder(
  folder: pathlib.Path, distribution: str, root: str, modules: Iterable[str]
) -> None:
  """Adds the files of an editable install."""
  name = f"_opkit_editable_{distribution}"
  shutil.copyfile(editable_finder.__file__, folder / f"{name}.py")
  line = f"import {name}; {name}.Finder({root!a}, {list(modules)!a})\n"
  (folder / f"{name}.pth").write_text(line, "ascii")


def add_libraries(
  folder: pathlib.Path,
  libraries: Mapping[str, settings.Library],
  versions: Sequence[str],
  is_released: sources.IsReleased,
  with_sources: bool,
) -> None:
  """Adds a Python package for each library, with its binaries and any sources."""
  if with_sources:
    for name, library in libraries.items():
      if isinstance(library, settings.Command):
        raise sources.refusal(f"{name} is built by a command")
  by_place = {name.replace(".", "/"): x for name, x in libraries.items()}
  for place, built in binaries.build(by_place, versions, folder).items():
    for binary in built:  # The newest TensorFlow's type stub stays.
      op_module.add_python_files(binary.file)
    if by_place[place].portable:
      binaries.add_adapters(folder / place, by_place[place])
    if isinstance(options := by_place[place], BuildOptions):
      inputs = {path for binary in built for path in binary.inputs}
      sources.used(options, inputs, is_released)
      if with_sources:
        sources.add(folder / place, options, inputs, is_released)


def add_for_platform(
  folder: pathlib.Path,
  libraries: Mapping[str, settings.Library],
  versions: Sequence[str],
  is_released: sources.IsReleased,
  platform: platforms.Platform,
) -> None:
  """Does `add_libraries` for another platform. Its portable ops need no sources."""
  for name, options in other_platforms.checked(libraries, platform).items():
    place = folder / name.replace(".", "/")
    binary = other_platforms.build(options, versions, place, platform)
    op_module.add_python_files(binary.file)
    sources.used(options, set(binary.inputs), is_released)


def platform_tag(folder: pathlib.Path, distribution: str) -> str:
  """Adds the shared libraries that the binaries need, and returns their tag."""
  machine = os.uname().machine
  libraries = [elf.Elf(str(x)) for x in folder.rglob("*.so")]
  if any(map(manylinux.foreign, libraries)):
    minor = vendoring.repair(folder, distribution)
    for file in folder.rglob("*.so*"):
      if filenames.SOURCES not in file.relative_to(folder).parts:
        scrubbing.forget_folders(file)
  else:
    minor = manylinux.floor(libraries)[0]
  return f"manylinux_2_{minor}_{machine}"
