"""The entry point by which an installed tf-opkit loads the ops of a user's wheel.

Wheels call `fill_v1` by name, and cannot be updated. So its name, its parameters and
the files that it reads (see `_runtime/filenames.py`) never change. A wheel that needs
anything else must call a new function, `fill_v2`. A tf-opkit that lacks the function
leaves the wheel to its own copy of `_runtime`.
"""

import importlib
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from tf_opkit import _forks
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._runtime import filenames
from tf_opkit._runtime.wheel import deferring

_TABLE_VERSIONS = (1,)  # Those of opkit/abi.h that `_runtime/portable` reads.


def _compile_and_load(package: str, folder: str) -> types.ModuleType:
  """Builds a plain library, as a reloadable one would need patches of TensorFlow."""
  with _forks.held_off:
    from tf_opkit._build import builder
    from tf_opkit._build.config import BuildConfig
    from tf_opkit._load import debugging, tensorflow
    from tf_opkit._runtime.wheel import selection
    from tf_opkit._toolchain.options import BuildOptions
  if not (arguments := selection.build_arguments(folder)):
    raise selection.no_binary(package, folder)
  try:
    options = debugging.for_debugging(BuildOptions.parse(**arguments))
    config = BuildConfig.for_this_process("import it again")
    with builder.built(options, config) as built:
      return tensorflow.load_library(built.file)
  except BuildError as error:
    advice = f"Compiling it failed: {error}"
    raise selection.no_binary(package, folder, advice) from None


def _fill_for_tensorflow(
  namespace: dict[str, Any], package: str, folder: str
) -> None:
  with _forks.held_off:
    from tf_opkit._load import tensorflow
    from tf_opkit._runtime.opdef import wrappers
    from tf_opkit._runtime.wheel import selection
  if binary := selection.binary(folder):
    ops = tensorflow.load_library(binary)
  else:
    ops = _compile_and_load(package, folder)
  wrappers.export(ops, namespace)


def _fill_for_other_host(
  namespace: dict[str, Any], package: str, binary: str, host: str
) -> None:
  with _forks.held_off:
    from tf_opkit._load import other_hosts
    from tf_opkit._runtime.portable import functions
  if host == "keras":
    ops = other_hosts.for_keras(package)
  else:
    other_hosts.host_module(host)  # Its errors are no fault of the wheel's.
    try:
      ops = other_hosts.load_library(host, binary)
    except OpLibraryError as error:
      raise ImportError(f"{package}: {error}", name=package) from None
  functions.export(ops, namespace)


def _refuses_the_wheel(error: Exception, package: str) -> bool:
  """Whether an error is the wheel's fault, such as a clash of ops, and not ours."""
  if isinstance(error, ImportError):
    return error.name == package
  return isinstance(error, OpLibraryError) and not isinstance(error, BuildError)


def fill_v1(
  namespace: dict[str, Any],
  host: str,
  table_version: int,
  fallback: Callable[[], None],
) -> None:
  """Adds a wheel's ops to one of its modules, or has the wheel do that itself.

  A portable library is loaded into TensorFlow only when that is imported or an op is
  used, so `fallback` may be called after this has returned.

  Args:
    namespace: The globals of a library's package, or of its submodule for `host`.
    host: "tensorflow", "jax", "keras" or "torch".
    table_version: The version of opkit/abi.h that any portable ops were built with.
    fallback: Fills `namespace` by the wheel's own copy of `_runtime`.
  """
  if table_version not in _TABLE_VERSIONS:
    return fallback()
  package = namespace["__spec__"].parent
  folder = os.path.dirname(os.path.abspath(namespace["__file__"]))
  is_portable = os.path.exists(binary := f"{folder}/{filenames.PORTABLE}")

  def load() -> None:
    importlib.import_module(host)  # The wheel's own copy would need it too.
    try:
      if host == "tensorflow":
        _fill_for_tensorflow(namespace, package, folder)
      else:
        _fill_for_other_host(namespace, package, binary, host)
    except Exception as error:  # The framework may be newer than this tf-opkit.
      if _refuses_the_wheel(error, package):
        raise
      fallback()
      print(
        f"tf_opkit: {package} used its own loader, as that of tf-opkit failed with "
        f"{error!r}. Upgrade tf-opkit.",
        file=sys.stderr,
      )

  if host != "tensorflow" and not is_portable:
    raise ImportError(
      f"{package} has classic ops, which only TensorFlow can run."
    )
  if host == "tensorflow" and is_portable:
    deferring.fill(namespace, load)
  else:
    load()
