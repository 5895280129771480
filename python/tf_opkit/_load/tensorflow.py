"""Loads op libraries into TensorFlow, and completes their portable ops there."""

import ctypes
import functools
import os
import types
from collections.abc import Callable, Mapping
from typing import Any

from tf_opkit._binary import elf
from tf_opkit._load import adapters, loader
from tf_opkit._runtime.hosts import tensorflow_host

# The file of each library that has portable ops, by its handle.
files: dict[int, elf.Elf] = {}


def serve(
  file: elf.Elf,
  path: str,
  module: types.ModuleType,
  renamed: Mapping[str, str] | None = None,
  adapter: Callable[[str], ctypes.CDLL] = adapters.own,
) -> dict[str, Any]:
  """Does `tensorflow_host.serve` for a library that was loaded by `path`."""
  if not file.has_portable_ops:
    return {}
  code = ctypes.CDLL(path, os.RTLD_NOLOAD)
  files[code._handle] = file
  return tensorflow_host.serve(code, module, adapter, renamed)


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """See `tf_opkit.load_library`."""
  on_load = functools.partial(serve, adapter=adapters.for_library(path))
  return loader.load(path, on_load)
