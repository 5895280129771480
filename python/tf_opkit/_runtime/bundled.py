"""Finds and loads the op libraries that this package wraps."""

import contextlib
import functools
import os
import pathlib
import types
from collections.abc import Callable, Iterator
from typing import Any

from tf_opkit import _layout
from tf_opkit._build import builder, orders
from tf_opkit._library import elf, picker, record, signatures
from tf_opkit._runtime import loader
from tf_opkit._toolchain import (
  cuda,
  errors,
  includes,
  recipe,
  simulated,
  target,
)


def recipe_of(folder: str) -> recipe.Recipe:
  """Returns how to build a folder under tf_ops/. One folder is one library."""
  files = sorted(map(str, (_layout.WORKSPACE / "tf_ops" / folder).glob("*.cc")))
  files = [file for file in files if "_test." not in os.path.basename(file)]
  return recipe.Recipe(
    srcs=tuple(file for file in files if not file.endswith(recipe.CUDA)),
    gpu_srcs=tuple(file for file in files if file.endswith(recipe.CUDA)),
    tensorflow_cc=any(file.endswith("_xla.cc") for file in files),
    cuda=None if cuda.has_gpu() or simulated.is_on() else False,
    portable=includes.are_portable(files, []),
  )


@contextlib.contextmanager
def library(folder: str) -> Iterator[pathlib.Path]:
  """Yields the library of a folder under tf_ops/, compiling it if need be."""
  name = f"{folder.rpartition('/')[2]}.so"
  file = _layout.WORKSPACE / "tf_ops" / folder / name
  # Bazel's runfiles have no sources.
  if not (_layout.WORKSPACE / "WORKSPACE").exists():
    if not file.exists():
      raise errors.OpLibraryError(
        f"{file} does not exist. Add @opkit//tf_ops/{folder}:{name} to the "
        "`data` of this program."
      )
    yield file
    return
  tensorflow = target.installed()
  what = recipe_of(folder)
  binaries = [file]
  # Those of our wheel have no GPU kernels.
  if not (what.gpu_srcs and what.cuda is None and cuda.candidates()):
    name = picker.binary_name(tensorflow.version, tensorflow.root)
    binaries += [file.with_name(name), file.with_name(picker.PORTABLE)]
  for binary in filter(pathlib.Path.exists, binaries):
    facts = record.read(elf.Elf(str(binary)))
    if facts and not facts.misfit(tensorflow):
      yield binary
      return
  order = orders.for_this_process("import it again", what.portable)
  with builder.built(what, order) as built:
    yield built.file


@functools.cache
def _load(folder: str) -> tuple[pathlib.Path, types.ModuleType]:
  with library(folder) as file:
    return file, loader.load_library(file)


def path(folder: str) -> pathlib.Path:
  """Loads the library of a folder under tf_ops/, and returns where it was."""
  return _load(folder)[0]


def functions(folder: str, home: str) -> dict[str, Callable[..., Any]]:
  """Loads a library, and names its ops' functions for the module `home`."""
  from tf_opkit._library import wrappers

  module = _load(folder)[1]
  found = {}
  for op in loader.contents_of(module).ops:
    function = getattr(module, signatures.function_name(op))
    name = signatures.function_name(signatures.without_namespace(op))
    wrappers.publish(function, home, name)
    found[name] = function
  return found
