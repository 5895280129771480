"""Loads op libraries, refusing those that would break the process."""

import dataclasses
import hashlib
import os
import threading
import types
from collections.abc import Mapping

from tf_opkit._library import contents, dynamic_linker, elf, probe, record
from tf_opkit._toolchain import errors, target

_ELSEWHERE = "TensorFlow itself, or a library loaded without tf_opkit"


@dataclasses.dataclass(frozen=True)
class _Loaded:
  digest: bytes
  contents: contents.Contents
  module: types.ModuleType


_lock = threading.Lock()
_loaded: dict[str, _Loaded] = {}  # By real path.


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """Loads an op library, as `tf.load_op_library` does, if that is safe.

  A library built by TF OpKit says what it holds. Any other is first loaded in a
  child process, which takes about a second. This is safe from several threads.

  Args:
    path: A shared library that registers ops, kernels or both.

  Returns:
    A module with a function for each of the library's own ops. The same file,
    a link to it or a copy of it gives the same module.

  Raises:
    OpLibraryError: The file is missing or damaged, was built for another
      TensorFlow, lacks a symbol, or repeats an op or a kernel that the process
      already has. Nothing has been registered.
  """
  tensorflow = target.installed()
  library = elf.Elf(os.path.realpath(os.fsdecode(path)))
  digest = hashlib.sha256(library.data).digest()
  with _lock:
    for known in _loaded.values():
      if known.digest == digest:
        return known.module
    if library.path in _loaded:
      raise _changed(library.path)
    files = _survey(library, tensorflow)
    _check_for_clashes(
      {
        f: held
        for f, held in files.items()
        if not dynamic_linker.loaded_path(f)
      }
    )
    # Dependencies go first, or their ops would end up in this library's module.
    for file, held in files.items():
      if file != library.path:
        _load(file, hashlib.sha256(elf.Elf(file).data).digest(), held)
    return _load(library.path, digest, files[library.path])


def _survey(
  library: elf.Elf, tensorflow: target.Target
) -> dict[str, contents.Contents]:
  """Returns what each file that `library` brings in would register."""
  facts = record.read(library)
  if facts:
    facts.require(tensorflow.version, library.path)
    if facts.contents:
      return {library.path: facts.contents}
  present = list(filter(None, map(dynamic_linker.loaded_path, library.needed)))
  files = probe.run(library.path, tensorflow, preload=present)
  return {os.path.realpath(file): held for file, held in files.items()}


def _check_for_clashes(files: Mapping[str, contents.Contents]) -> None:
  from tf_opkit import _tensorflow

  earlier: dict[str, contents.Contents] = {}
  for file, held in files.items():
    owners = {f: known.contents for f, known in _loaded.items()} | earlier
    pending_ops = {op for other in earlier.values() for op in other.ops}
    for op in held.ops:
      if op in pending_ops or _tensorflow.op_exists(op):
        owner = next((f for f, c in owners.items() if op in c.ops), _ELSEWHERE)
        raise errors.OpLibraryError(
          f"{file} registers the op {op}, which is taken by {owner}.\nLoad "
          f'only one of them, or rename the op: REGISTER_OP("MyProject>{op}").'
        )
    kernels = held.kernels
    rivals = [kernel for other in earlier.values() for kernel in other.kernels]
    for op in {kernel.op for kernel in kernels}:
      rivals += map(contents.Kernel.parse, _tensorflow.kernel_defs(op))
    for rival in rivals:
      if any(map(rival.clashes_with, kernels)):
        owner = next(
          (f for f, c in owners.items() if rival in c.kernels), _ELSEWHERE
        )
        raise errors.OpLibraryError(
          f"{file} registers a {rival}, and so does {owner}, at the same "
          "priority. TensorFlow could use neither.\nLoad only one of them, or "
          f"register the new one with .Priority({rival.priority + 1}) to "
          "override the other."
        )
    earlier[file] = held


def _load(
  file: str, digest: bytes, held: contents.Contents
) -> types.ModuleType:
  import tensorflow as tf

  from tf_opkit import _tensorflow

  if not dynamic_linker.loaded_path(file):
    try:
      module: types.ModuleType = tf.load_op_library(file)
    except tf.errors.OpError as error:
      # The dynamic linker refuses a file before any of its code has run.
      cause = dynamic_linker.explain(file, target.installed(), error.message)
      raise errors.OpLibraryError(f"{file} {cause}") from None
  elif all(map(_tensorflow.op_exists, held.ops)):
    module = _tensorflow.module_of(held.op_list)
  else:
    raise _changed(file)
  return _loaded.setdefault(file, _Loaded(digest, held, module)).module


def _changed(file: str) -> errors.OpLibraryError:
  return errors.OpLibraryError(
    f"{file} has changed since this process loaded it, and TensorFlow cannot "
    "unload ops. Restart Python to use the new build."
  )


def contents_of(module: types.ModuleType) -> contents.Contents:
  """Returns what lies behind a module from `load_library`."""
  with _lock:
    return next(
      k.contents for k in reversed(_loaded.values()) if k.module is module
    )
