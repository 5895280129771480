"""Loads op libraries, refusing those that would break the process."""

import importlib
import os
import threading
import types
from collections.abc import Mapping

from tf_opkit import _forks
from tf_opkit._debug import watching
from tf_opkit._library import (
  contents,
  dynamic_linker,
  elf,
  record,
)
from tf_opkit._runtime import clashes, loaded
from tf_opkit._toolchain import errors, simulated, target

_checking = threading.Lock()


def _unlock_in_child() -> None:
  global _checking
  _checking = threading.Lock()


if hasattr(os, "register_at_fork"):
  os.register_at_fork(after_in_child=_unlock_in_child)


def alone() -> "threading.Lock":
  """Returns the lock under which what is loaded may change."""
  return _checking


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """Loads an op library, as `tf.load_op_library` does, if that is safe.

  A library built by TF OpKit says what it holds. Where that leaves doubt, it is
  first loaded in a child process, which takes about a second. This is safe from
  several threads.

  Args:
    path: A shared library that registers ops, kernels or both.

  Returns:
    A module with a function for each of the library's own ops. The same file,
    a link to it or a copy of it gives the same module.

  Raises:
    OpLibraryError: The file is missing or damaged, was built for another
      TensorFlow, lacks a symbol, repeats an op or a kernel that the process
      already has, or would end the process. Nothing has been registered.
  """
  with _forks.held_off:
    tensorflow = target.installed()
    importlib.import_module("tf_opkit._tensorflow")
  watching.start()
  library = elf.Elf(os.path.realpath(os.fsdecode(path)))
  digest = loaded.digest(library.data)
  facts = record.read(library)
  if facts:
    facts.require(tensorflow, library.path)
  if library.needs_a_real_gpu and simulated.is_on():
    raise errors.OpLibraryError(
      f"{library.path} was built for a real GPU, and this process has the simulated "
      "one. Load its sources, or build it with --config=simulated_gpu."
    )
  needed = dynamic_linker.dependencies(library)
  with _checking:
    loaded.check_dependencies(needed)
    for known in loaded.libraries.values():
      if known.digest == digest:
        return known.module
    mapped = dynamic_linker.mapped_file(library.path)
    if library.path in loaded.libraries or (
      mapped and not _same(mapped, library)
    ):
      raise loaded.changed(library.path)
    new = {n: f for n, f in needed.items() if not dynamic_linker.loaded_path(n)}
    # Its build tried it on one patch release.
    tried = facts and (
      facts.is_portable or facts.tensorflow == tensorflow.version
    )
    if tried and not new and facts and facts.contents and facts.self_contained:
      files = {library.path: facts.contents}
      clashes.check(files)
    else:
      with _forks.held_off:  # Most loads do without its imports.
        from tf_opkit._runtime import trial
      files = trial.survey(library, needed)
    modules = {file: wrappers(file, held) for file, held in files.items()}
    try:
      # Dependencies go first, so that each file's ops are known as its own.
      for file, held in files.items():
        _load(
          library if file == library.path else elf.Elf(file),
          held,
          modules[file],
        )
    finally:
      loaded.remember_dependencies(new)
    module = loaded.libraries[library.path].module
  if not (facts and facts.self_contained):  # Else its build has seen to it.
    trial.warn_of_borrowed_statics(library)
  return module


def _same(mapped: str, library: elf.Elf) -> bool:
  return os.path.exists(mapped) and os.path.samefile(mapped, library.path)


def wrappers(file: str, held: contents.Contents) -> types.ModuleType:
  """Makes a library's module before the load, as that too can fail."""
  from tf_opkit import _tensorflow

  if not held.is_utf8():
    raise errors.OpLibraryError(
      f"{file} has an op whose text, such as its Doc(), is not UTF-8. Save its "
      "sources as UTF-8, and rebuild it."
    )
  try:
    return _tensorflow.module_of(held.op_list)
  except (SyntaxError, ValueError) as error:
    raise errors.OpLibraryError(
      f"TensorFlow cannot write Python functions for the ops of {file}: {error}. "
      "Rename the input or attr, or remove backslashes and triple quotes from "
      "its Doc()."
    ) from None


def _load(
  library: elf.Elf, held: contents.Contents, module: types.ModuleType
) -> None:
  import tensorflow as tf

  from tf_opkit import _tensorflow

  file = library.path
  with _forks.held_off:
    if not dynamic_linker.loaded_path(file):
      try:
        tf.load_library(file)
      except (tf.errors.OpError, UnicodeError) as error:
        from tf_opkit._library import diagnose

        # The dynamic linker refuses a file before any of its code has run.
        cause = diagnose.explain(library, target.installed(), str(error))
        raise errors.OpLibraryError(f"{file} {cause}") from None
    elif not all(map(_tensorflow.op_exists, held.ops)):
      raise loaded.changed(file)
    if file not in loaded.libraries:
      loaded.libraries[file] = loaded.Library(
        loaded.digest(library.data), held, module, os.open(file, os.O_RDONLY)
      )
      serve_in_xla(library, file, {op: op for op in held.ops})


def serve_in_xla(library: elf.Elf, path: str, names: Mapping[str, str]) -> None:
  """Does as `xla.serve` if a library, loaded by that path, has portable ops."""
  if library.has_portable_ops:
    from tf_opkit._portable import xla

    xla.serve(path, names)


def contents_of(module: types.ModuleType) -> contents.Contents:
  """Returns what lies behind a module from `load_library`."""
  with _checking:
    known = reversed(loaded.libraries.values())
    return next(k.contents for k in known if k.module is module)
