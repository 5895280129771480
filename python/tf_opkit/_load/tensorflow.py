"""Loads op libraries into TensorFlow, and completes their portable ops there."""

import ctypes
import functools
import os
import types
from collections.abc import Mapping
from typing import Any

from tf_opkit import _forks
from tf_opkit._binary import elf
from tf_opkit._load import loaded, loader

files = loaded.portable_files


def serve(
  file: elf.Elf,
  path: str,
  module: types.ModuleType,
  renamed: Mapping[str, str] | None = None,
  given_path: str | os.PathLike[str] = "",
) -> dict[str, Any]:
  """Does `tensorflow_host.serve` for a library that was loaded by `path`.

  Adapters beside `given_path`, if there is one, are preferred to this package's.
  """
  if not file.has_portable_ops:
    return {}
  with _forks.held_off:  # Classic ops load sooner without these.
    from tf_opkit._load import adapters
    from tf_opkit._runtime.hosts import tensorflow_host

  adapter = adapters.for_library(given_path) if given_path else adapters.own
  code = ctypes.CDLL(path, os.RTLD_NOLOAD)
  files[code._handle] = file
  return tensorflow_host.serve(code, module, adapter, renamed)


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """See `tf_opkit.load_library`."""
  return loader.load(path, functools.partial(serve, given_path=path))
