"""Loads a wheel's ops into hosts other than TensorFlow, without tf-opkit."""

import ctypes
import functools
import hashlib
import importlib
import pathlib
import shutil
import tempfile
import types
from typing import Any

from .. import filenames, system
from ..portable import abi, cached_files, functions, identity, onnxruntime_file

_FOLDER = pathlib.Path(__file__).absolute().parents[2]
_BINARY = _FOLDER / filenames.PORTABLE
_HOSTS = {
  "onnxruntime": "ONNX Runtime",
  "torch": "PyTorch",
  "xla": "JAX or XLA",
}


def _adapter_file(name: str) -> pathlib.Path:
  if (file := _FOLDER / filenames.adapter(name)).exists():
    return file
  if system.NAME != "Linux":
    raise ImportError(
      f"On {system.NAME}, portable ops do not run in {_HOSTS[name]}, so "
      f"{_FOLDER} has no adapter for that. They do on Linux."
    )
  raise ImportError(
    f"The library in {_FOLDER} mixes classic and portable ops, so it has no "
    f"adapter for {name}. Install or upgrade tf-opkit, which has one."
  )


@functools.cache
def adapter(name: str) -> ctypes.CDLL:
  """Loads the wheel's adapter for "xla" or "torch"."""
  return ctypes.CDLL(str(_adapter_file(name)))


def _load_copy(file: str) -> ctypes.CDLL:
  """Loads a copy of the binary, after the wheel's shared libraries that it needs."""
  try:
    return ctypes.CDLL(file)
  except OSError as error:
    name = system.missing_library(error)
    patterns = name, f"*.libs/{name}"
    folders = [_BINARY.resolve().parent, *_FOLDER.parents] if name else []
    found = next(
      (x for f in folders for p in patterns for x in f.glob(p)), None
    )
    if not found:
      raise ImportError(
        f"Cannot load a copy of {_BINARY}: {error}. Set TMPDIR to a directory "
        "that is not mounted noexec."
      ) from None
  ctypes.CDLL(str(found))
  return _load_copy(file)


@functools.cache
def _code() -> ctypes.CDLL:
  """Loads the binary under a name that tells it not to register with TensorFlow."""
  name = f"{_FOLDER.name}{abi.WITHOUT_TENSORFLOW}"
  if not system.CAN_DELETE_LOADED_FILES:
    return ctypes.CDLL(cached_files.with_bytes(_BINARY.read_bytes(), name))
  with tempfile.TemporaryDirectory() as scratch:
    return _load_copy(shutil.copyfile(_BINARY, f"{scratch}/{name}"))


def onnxruntime_library() -> str:
  """Returns the path of the file that gives the ops to ONNX Runtime."""
  if (linked := _FOLDER / filenames.FOR_ONNXRUNTIME).exists():
    return str(linked)
  own = _adapter_file("onnxruntime").read_bytes()
  _code()  # So the wheel's shared libraries are loaded, where that file needs them.
  data = onnxruntime_file.joined(own, _BINARY.read_bytes())
  return onnxruntime_file.cached(data, _FOLDER.name)


def fill(namespace: dict[str, Any]) -> None:
  """Fills the submodule `jax`, `keras` or `torch`."""
  package, _, host = namespace["__name__"].rpartition(".")
  if name := {"jax": "xla", "torch": "torch"}.get(host):
    _adapter_file(name)  # Before the framework's slow import.
  host_module = importlib.import_module(f"..hosts.{host}_host", __package__)
  if host == "keras":
    ops: types.ModuleType = host_module.module_of(
      functions.back_ends_of(package)
    )
  else:
    digest = hashlib.sha256(_BINARY.read_bytes()).hexdigest()
    build = identity.Build(
      str(_BINARY.resolve()), digest, f"{package}._loaded_{host}"
    )
    try:
      ops = host_module.module_of(_code(), adapter, build)
    except ValueError as error:
      raise ImportError(f"{package} {error}", name=package) from None
  functions.export(ops, namespace)
