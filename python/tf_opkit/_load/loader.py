"""Loads op libraries, refusing those that would break the process.

Importing a module costs more than most checks do, so what only some loads need is
imported where it is used.
"""

import contextlib
import ctypes
import os
import threading
import types
from collections.abc import Callable, Iterator

import tensorflow as tf

from tf_opkit import _forks
from tf_opkit._binary import dynamic_linker, elf, record
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import clashes, debugging, loaded, pickling, registry
from tf_opkit._opdef import contents
from tf_opkit._runtime.opdef import wrappers
from tf_opkit._toolchain import target

_OnLoad = Callable[[elf.Elf, str, types.ModuleType], object]

_checking = threading.Lock()


def _unlock_in_child() -> None:
  global _checking
  _checking = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_child)


def registry_lock() -> "threading.Lock":
  """Returns the lock to hold while checking or changing what is loaded."""
  return _checking


def load(path: str | os.PathLike[str], on_load: _OnLoad) -> types.ModuleType:
  """Does the work of `tf_opkit.load_library`.

  Args:
    path: The library's file.
    on_load: Gets each newly loaded op library, the path it was loaded by, and its
      module.
  """
  tensorflow = target.installed()
  debugging.start()
  library = elf.Elf(os.path.realpath(os.fsdecode(path)))
  digest = loaded.digest(library.data)
  built = record.read(library)
  if built:
    built.require(tensorflow, library.path)
  if library.adapter:
    raise OpLibraryError(
      f"{library.path} was built for {library.adapter}. For TensorFlow, build the "
      f"same sources without --{library.adapter.lower().replace(' ', '')}."
    )
  if library.needs_a_real_gpu:
    _refuse_on_simulated_gpu(library)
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
    # Its build tried loading it, but on only one patch release of TensorFlow.
    tried = built and (
      built.is_portable or built.tensorflow == tensorflow.version
    )
    if tried and not new and built and built.contents and built.self_contained:
      files = {library.path: built.contents}
      clashes.check(files)
    else:
      with _forks.held_off:
        from tf_opkit._load import trial

      files = trial.survey(library, needed)
    for file, registered in files.items():
      require_utf8(file, registered)
    try:
      # Dependencies go first, so that each file's ops are known as its own.
      for file, registered in files.items():
        each = library if file == library.path else elf.Elf(file)
        its_record = built if each is library else record.read(each)
        module = _load(each, its_record, registered, on_load)
    finally:
      loaded.remember_dependencies(new)
  return module


def _refuse_on_simulated_gpu(library: elf.Elf) -> None:
  with _forks.held_off:
    from tf_opkit._toolchain import simulated

  if simulated.is_on():
    raise OpLibraryError(
      f"{library.path} was built for a real GPU, and this process has the simulated "
      "one. Load its sources, or build it with `opkit build --simulate-gpu` or "
      "Bazel's --config=simulated_gpu."
    )


def _same(mapped: str, library: elf.Elf) -> bool:
  return os.path.exists(mapped) and os.path.samefile(mapped, library.path)


def require_utf8(file: str, registered: contents.Contents) -> None:
  """Raises unless Python can read the docs of a library's ops."""
  if not registered.is_utf8():
    raise OpLibraryError(
      f"{file} has an op whose text, such as its Doc(), is not UTF-8. Save its "
      "sources as UTF-8, and rebuild it."
    )


@contextlib.contextmanager
def _with_own_statics(library: elf.Elf) -> Iterator[str]:
  """Yields the library's path, or that of a copy if it would use another's statics."""
  from tf_opkit._binary import statics
  from tf_opkit._load import copies

  if not statics.would_borrow(library):
    yield library.path
    return
  # The copy is in another folder, from which $ORIGIN would not find these.
  for name, file in dynamic_linker.dependencies(library).items():
    if file and not dynamic_linker.loaded_path(name):
      ctypes.CDLL(file)
  shared = statics.meant_to_be_shared(library)
  with copies.written(
    library.path, statics.made_private(library, shared)
  ) as copy:
    yield copy


def _overridden(registered: contents.Contents) -> str:
  """Names an op for which a library overrides a registered kernel, or returns ""."""
  own = set(registered.ops)
  for kernel in registered.kernels:
    if kernel.op not in own and not kernel.device.startswith("XLA_"):
      for rival in map(contents.Kernel.parse, registry.kernel_defs(kernel.op)):
        if rival.priority < kernel.priority:
          return kernel.op
  return ""


def _load(
  library: elf.Elf,
  built: record.Record | None,
  registered: contents.Contents,
  on_load: _OnLoad,
) -> types.ModuleType:
  file = library.path
  with _forks.held_off, contextlib.ExitStack() as stack:
    if not dynamic_linker.loaded_path(file):
      # The build of a self-contained library has made its statics private.
      if not (built and built.self_contained):
        file = stack.enter_context(_with_own_statics(library))
      overridden = _overridden(registered)
      if library.has_portable_ops:
        from tf_opkit._load import bindings

        bindings.offer(library.data)
      try:
        tf.load_library(file)
      except (tf.errors.OpError, UnicodeError) as error:
        from tf_opkit._binary import diagnose

        # The dynamic linker refuses a file before any of its code has run.
        cause = diagnose.explain(library, target.installed(), str(error))
        raise OpLibraryError(f"{library.path} {cause}") from None
      if overridden:
        registry.clear_kernel_cache(f"{library.path} overrides {overridden}")
    elif not all(map(registry.op_exists, registered.ops)):
      raise loaded.changed(file)
    if file not in loaded.libraries:
      digest = loaded.digest(library.data)
      name = pickling.module_name(library.path, digest)
      loaded.libraries[file] = loaded.Library(
        digest,
        registered,
        wrappers.module_of(registered.op_list, name),
        os.open(file, os.O_RDONLY),
      )
      on_load(library, file, loaded.libraries[file].module)
    return loaded.libraries[file].module


def contents_of(module: types.ModuleType) -> contents.Contents:
  """Returns the ops and kernels of a module from `load_library`."""
  with _checking:
    known = reversed(loaded.libraries.values())
    return next(k.contents for k in known if k.module is module)
