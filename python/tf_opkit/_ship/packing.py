"""Completes a library's folder in a wheel, which picker.py reads."""

import dataclasses
import json
import os
import pathlib
import shutil
import sys
from collections.abc import Iterable, Sequence

from tf_opkit import _layout
from tf_opkit._library import elf, picker, record, stubs
from tf_opkit._toolchain import cuda, errors, folders, recipe

WITHOUT_CUDA = "For a wheel without its GPU kernels, set OPKIT_CUDA=0."


def wants_cuda(setting: bool | None) -> bool:
  """Whether a wheel's library gets its GPU sources. It does unless told not to.

  pip hides a build's warnings, so nobody would learn that they were left out.
  """
  if setting is None and os.environ.get("OPKIT_CUDA") == "0":
    return False
  if setting is None and not cuda.candidates():
    raise errors.BuildError(
      "The GPU kernels need nvcc, and there is none. Get it with `opkit install-nvcc`, "
      f"or set CUDA_HOME. {WITHOUT_CUDA}"
    )
  return setting is not False


def add_module(binary: pathlib.Path) -> None:
  """Makes the folder of a binary a Python package, with a stub of its ops."""
  shutil.copyfile(picker.__file__, binary.with_name("__init__.py"))
  facts = record.read(elf.Elf(str(binary)))
  if facts and facts.contents:
    stub = stubs.generate(facts.contents.op_list)
    binary.with_name("__init__.pyi").write_text(stub, "utf-8")


def add_sources(
  folder: pathlib.Path, what: recipe.Recipe, inputs: Iterable[str]
) -> None:
  """Adds what compiles a library for a TensorFlow that it has no binary for.

  Args:
    folder: The library's.
    what: Its recipe, whose folder is the project's.
    inputs: The files that its builds read.
  """
  root, copy = pathlib.Path(what.folder), folder / picker.SOURCES
  sources = [pathlib.Path(source) for source in what.srcs + what.gpu_srcs]
  # Another version, or CUDA, may include headers that these builds did not.
  beside = [
    path
    for parent in {source.parent for source in sources}
    for path in parent.iterdir()
    if path.name.endswith(recipe.HEADERS)
  ]
  for path in _of_project(
    root, [*sources, *beside, *(root / x for x in inputs)]
  ):
    (copy / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(root / path, copy / path)

  def relative(paths: Sequence[str]) -> list[str]:
    inside = [x for x in map(pathlib.Path, paths) if x.is_relative_to(root)]
    kept = {str(x): x.relative_to(root) for x in inside}
    return [
      str(kept.get(x, x)) for x in paths if (copy / kept.get(x, x)).exists()
    ]

  options = dataclasses.asdict(what)
  del options["roots"], options["folder"], options["portable"], options["title"]
  for name in ("srcs", "gpu_srcs", "include_dirs"):
    options[name] = relative(options[name])
  options = {name: x for name, x in options.items() if x not in (None, [], ())}
  (folder / picker.OPTIONS).write_text(json.dumps(options, indent=1), "ascii")


def _of_project(
  root: pathlib.Path, paths: Iterable[pathlib.Path]
) -> set[pathlib.Path]:
  """Returns the project's own files among `paths`, relative to it."""
  installed = [folders.cache(), _layout.PACKAGE, pathlib.Path(sys.prefix)]
  installed += [mark.parent for mark in root.glob("*/conda-meta")]
  installed += [mark.parent for mark in root.glob("*/pyvenv.cfg")]
  installed = [x for x in installed if not root.is_relative_to(x)]
  return {
    path.relative_to(root)
    for path in (pathlib.Path(os.path.abspath(x)) for x in set(paths))
    if path.is_relative_to(root)
    and not any(map(path.is_relative_to, installed))
    and path.is_file()
    and ".so" not in path.suffixes
  }
