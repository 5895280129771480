"""Loads a portable library into JAX or PyTorch, without importing TensorFlow."""

import ctypes
import importlib
import os
import types

from tf_opkit._binary import dynamic_linker, elf, record
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import adapters, copies, debugging, loaded, pickling
from tf_opkit._runtime.portable import abi, format2, functions, identity

_NEEDS = {"jax": "JAX 0.5", "keras": "Keras 3", "torch": "PyTorch 2.10"}


def host_module(host: str) -> types.ModuleType:
  """Imports the module for "jax", "keras" or "torch", or says what to install."""
  try:
    return importlib.import_module(f"tf_opkit._runtime.hosts.{host}_host")
  except ImportError as error:
    raise ImportError(
      f"tf_opkit.{host} needs {_NEEDS[host]} or later ({error}). Run: pip install -U "
      + host
    ) from None


def for_keras(package: str) -> types.ModuleType:
  """Returns the Keras functions for a library's package, on the current backend."""
  loaders = functions.back_ends_of(package)
  module: types.ModuleType = host_module("keras").module_of(loaders)
  return module


def portable_file(path: str | os.PathLike[str]) -> elf.Elf:
  """Reads a library, and refuses one that is damaged or is not portable."""
  library = elf.Elf(os.path.realpath(os.fsdecode(path)))
  record.read(library)  # Raises if the file is damaged.
  if not library.is_portable:
    raise OpLibraryError(
      f"{library.path} is not portable, so only TensorFlow can run it. Write its ops "
      "with opkit/op.h, and include nothing of TensorFlow's."
    )
  return library


def load_library(
  host: str, path: str | os.PathLike[str], name: str = ""
) -> types.ModuleType:
  """See `tf_opkit.jax.load_library` and `tf_opkit.torch.load_library`.

  Args:
    host: "jax" or "torch".
    path: The library's path.
    name: Identifies the library across builds, if its path changes with each.
  """
  framework = host_module(host)
  debugging.start()
  library = portable_file(path)
  digest = loaded.digest(library.data).hex()
  if module := identity.loaded(host, digest):
    return module
  build = identity.Build(
    name or os.path.abspath(os.fsdecode(path)),
    digest,
    pickling.host_module_name(host, library.path),
  )
  code = load(library, library.data)
  try:
    made: types.ModuleType = framework.module_of(
      code, adapters.for_library(path), build
    )
  except ValueError as error:
    raise OpLibraryError(f"{library.path} {error}") from None
  return made


def load(library: elf.Elf, data: bytes) -> ctypes.CDLL:
  """Loads a copy of a library's bytes that registers nothing with TensorFlow."""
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
  data = format2.without_tensorflow(data)
  copy = copies.load(library.path, data, abi.WITHOUT_TENSORFLOW)
  code = ctypes.CDLL(copy, os.RTLD_NOLOAD)
  loaded.portable_files[code._handle] = library
  return code
