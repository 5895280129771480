"""Loads a wheel's ops into TensorFlow, where no installed tf-opkit does."""

import functools
import os
import tempfile
import types
from typing import Any

from tensorflow.python.framework import op_def_registry

from .. import records, system
from ..opdef import wrappers
from . import selection


def _op_names(binary: str) -> list[str]:
  return list(records.find(binary).get("op_names", ()))


def _owner(op: str) -> str:
  return next(
    (x for x in system.loaded_files() if op in _op_names(x)),
    "TensorFlow itself, or another library",
  )


def _refuse_taken_ops(package: str, binary: str) -> None:
  """Raises before the load, whose kernels would break an op of the same name."""
  for op in _op_names(binary):
    if op_def_registry.get(op) and not system.if_loaded(binary):
      raise ImportError(
        f"{package} registers the op {op}, which is taken by {_owner(op)}. Import "
        f'only one of them, or have its author rename the op, as "MyProject>{op}".',
        name=package,
      )


def _load_binary(package: str, binary: str) -> types.ModuleType:
  real = os.path.realpath(binary)
  _refuse_taken_ops(package, real)
  module = wrappers.load_unchecked(real, f"{package}._loaded")
  if (code := system.if_loaded(real)) and hasattr(code, "opkit_table"):
    # Only wheels with portable ops have these.
    from ..hosts import tensorflow_host
    from . import wheel_binaries

    try:
      tensorflow_host.serve(code, module, wheel_binaries.adapter)
    except ValueError as error:
      raise ImportError(f"{package} {error}", name=package) from None
  return module


@functools.cache  # A second copy of the library would clash with the first.
def _compile_and_load(package: str, folder: str) -> types.ModuleType:
  """Compiles with a tf-opkit that cannot load this wheel, such as an older one."""
  if not (arguments := selection.build_arguments(folder)):
    raise selection.no_binary(package, folder)
  try:
    from tf_opkit import BuildError, build_library
  except ImportError:
    advice = "Or install TF OpKit and g++, and it compiles for any version."
    raise selection.no_binary(package, folder, advice) from None
  with tempfile.TemporaryDirectory() as scratch:
    try:
      binary = build_library(output=f"{scratch}/{package}.so", **arguments)
    except BuildError as error:
      advice = f"Compiling it failed: {error}"
      raise selection.no_binary(package, folder, advice) from None
    return _load_binary(package, str(binary))


def fill(namespace: dict[str, Any], package: str, folder: str) -> None:
  """Adds the ops in a library's directory to the globals of its package."""
  if binary := selection.binary(folder):
    ops = _load_binary(package, binary)
  else:
    ops = _compile_and_load(package, folder)
  wrappers.export(ops, namespace)
