"""Loads a portable library as a module of JAX functions."""

import ctypes
import functools
import os
import threading
import types

import jax.ffi

from tf_opkit._binary import dynamic_linker, elf, portable, record
from tf_opkit._errors import OpLibraryError
from tf_opkit._hosts import jax_function
from tf_opkit._load import copies, debugging, loaded
from tf_opkit._standalone import signatures, wire

_REGISTERS = b"OPKIT REGISTERS: Y\0"  # See opkit/private/c_api.h.

_modules: dict[bytes, types.ModuleType] = {}  # By digest.
_loading = threading.Lock()


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """See `tf_opkit.jax.load_library`."""
  debugging.start()
  library = elf.Elf(os.path.realpath(os.fsdecode(path)))
  record.read(library)  # It finds damage.
  if not library.is_portable:
    raise OpLibraryError(
      f"{library.path} is not portable, so JAX cannot run it. Write its ops with "
      "opkit/op.h, and include nothing of TensorFlow's."
    )
  with _loading:
    if (digest := loaded.digest(library.data)) not in _modules:
      code = _load(library)
      try:
        ops = portable.ops_of(code)
      except OpLibraryError as error:
        raise OpLibraryError(f"{library.path} {error}") from None
      name = f"opkit_{digest.hex()[:16]}"
      handler = jax.ffi.pycapsule(code.opkit_ffi_1)
      jax.ffi.register_ffi_target(name, handler, platform="cpu")
      _modules[digest] = module = types.ModuleType(name)
      defs = {op.signature.name: wire.Message(op.op_def) for op in ops}
      unclear = signatures.ambiguities(defs)  # Only an older build has these.
      for op in ops:
        key = signatures.function_name(op.signature.name)
        vars(module)[key] = (
          functools.partial(_refuse, unclear[key])
          if key in unclear
          else jax_function.make(op, code, name)
        )
    return _modules[digest]


def _refuse(ambiguity: str, /, *_: object, **__: object) -> None:
  raise NameError(f"{ambiguity}. Rename one.")


def _load(library: elf.Elf) -> ctypes.CDLL:
  """Loads a copy that leaves TensorFlow alone, and the file free to load there."""
  needed = dynamic_linker.dependencies(library)
  loaded.check_dependencies(needed)
  for name, file in needed.items():
    if name in dynamic_linker.sanitizers(
      needed
    ) and not dynamic_linker.loaded_path(name):
      raise OpLibraryError(
        f"{library.path} was built with a sanitizer. Rebuild it without, or start "
        f"Python with {file or name} in LD_PRELOAD."
      )
    try:
      ctypes.CDLL(dynamic_linker.loaded_path(name) or file or name)
    except OSError as error:
      raise OpLibraryError(
        f"{library.path} needs {name}, which does not load: {error}"
      ) from None
  loaded.remember_dependencies(needed)
  data = library.data.replace(_REGISTERS, _REGISTERS.replace(b" Y", b" N"))
  return ctypes.CDLL(copies.load(library.path, data), os.RTLD_NOLOAD)
