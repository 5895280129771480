"""Loads op libraries, refusing those that would break the process."""

import contextlib
import ctypes
import importlib
import os
import threading
import types
from collections.abc import Iterator, Mapping

from tf_opkit import _forks, _ops
from tf_opkit._debug import watching
from tf_opkit._library import (
  contents,
  dynamic_linker,
  elf,
  record,
  statics,
)
from tf_opkit._runtime import clashes, copies, loaded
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
    for name in ("_tensorflow", "_library.wrappers"):
      importlib.import_module(f"tf_opkit.{name}")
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
    for file, held in files.items():
      require_utf8(file, held)
    try:
      # Dependencies go first, so that each file's ops are known as its own.
      for file, held in files.items():
        module = _load(library if file == library.path else elf.Elf(file), held)
    finally:
      loaded.remember_dependencies(new)
  return module


def _same(mapped: str, library: elf.Elf) -> bool:
  return os.path.exists(mapped) and os.path.samefile(mapped, library.path)


def require_utf8(file: str, held: contents.Contents) -> None:
  """Raises unless Python can read the docs of a library's ops."""
  if not held.is_utf8():
    raise errors.OpLibraryError(
      f"{file} has an op whose text, such as its Doc(), is not UTF-8. Save its "
      "sources as UTF-8, and rebuild it."
    )


@contextlib.contextmanager
def _with_own_statics(library: elf.Elf) -> Iterator[str]:
  """Yields the library's path, or that of a copy if it would use another's statics."""
  facts = record.read(library)
  # The build of a self-contained one has seen to it.
  if (facts and facts.self_contained) or not statics.would_borrow(library):
    yield library.path
    return
  for name, file in dynamic_linker.dependencies(library).items():
    if file and not dynamic_linker.loaded_path(name):  # No $ORIGIN leads to it.
      ctypes.CDLL(file)
  shared = statics.meant_to_be_shared(library)
  with copies.written(
    library.path, statics.made_private(library, shared)
  ) as copy:
    yield copy


def _overridden(held: contents.Contents) -> str:
  """Names an op whose present kernel, which may have run, a library outranks."""
  from tf_opkit import _tensorflow

  own = set(held.ops)
  for kernel in held.kernels:
    if kernel.op not in own and not kernel.device.startswith("XLA_"):
      for rival in map(
        contents.Kernel.parse, _tensorflow.kernel_defs(kernel.op)
      ):
        if rival.priority < kernel.priority:
          return kernel.op
  return ""


def _load(library: elf.Elf, held: contents.Contents) -> types.ModuleType:
  import tensorflow as tf

  from tf_opkit import _tensorflow
  from tf_opkit._library import wrappers

  file = library.path
  with _forks.held_off, contextlib.ExitStack() as stack:
    if not dynamic_linker.loaded_path(file):
      file = stack.enter_context(_with_own_statics(library))
      overridden = _overridden(held)
      try:
        tf.load_library(file)
      except (tf.errors.OpError, UnicodeError) as error:
        from tf_opkit._library import diagnose

        # The dynamic linker refuses a file before any of its code has run.
        cause = diagnose.explain(library, target.installed(), str(error))
        raise errors.OpLibraryError(f"{library.path} {cause}") from None
      if overridden:
        _tensorflow.clear_kernel_cache(f"{library.path} overrides {overridden}")
    elif not all(map(_tensorflow.op_exists, held.ops)):
      raise loaded.changed(file)
    if file not in loaded.libraries:
      digest = loaded.digest(library.data)
      name = _ops.module_name(library.path, digest)
      loaded.libraries[file] = loaded.Library(
        digest,
        held,
        wrappers.module_of(held.op_list, name),
        os.open(file, os.O_RDONLY),
      )
      serve_in_xla(library, file, {op: op for op in held.ops})
    return loaded.libraries[file].module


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
