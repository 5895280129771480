"""Finds or builds the adapters of tf_ops/portable."""

import contextlib
import ctypes
import functools
import os
import pathlib
from collections.abc import Callable

from tf_opkit import _forks, _layout
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._runtime import filenames


@functools.cache
def own(name: str) -> ctypes.CDLL:
  """Loads this package's adapter for "xla", "torch", "litert" or "onnxruntime"."""
  with _forks.held_off:  # Most loads need no adapter, and this import is slow.
    from tf_opkit._build import bundled
  try:
    with bundled.library(f"portable/{name}") as file:
      return ctypes.CDLL(str(file))
  except BuildError as error:
    raise BuildError(
      f"Portable ops need tf-opkit's adapter for {name}. This install has no binary of "
      f"it, and that could not be built: {error}"
    ) from None


def _is_prebuilt(name: str) -> bool:
  folder = _layout.WORKSPACE / "tf_ops/portable" / name
  return any((folder / x).exists() for x in (f"{name}.so", filenames.PORTABLE))


def for_library(path: str | os.PathLike[str]) -> Callable[[str], ctypes.CDLL]:
  """Returns a function that loads an adapter, by its name, for a library.

  A wheel has adapters beside its binary. Ours may know later frameworks, and so come
  first, unless they would have to be compiled: a wheel's user may have no compiler.
  """
  folder = pathlib.Path(os.fsdecode(path)).absolute().parent

  @functools.cache
  def load(name: str) -> ctypes.CDLL:
    in_wheel = folder / filenames.adapter(name)
    if not in_wheel.exists():
      return own(name)
    if _is_prebuilt(name):
      # It may be damaged, or need a newer system.
      with contextlib.suppress(OpLibraryError, OSError):
        return own(name)
    return ctypes.CDLL(str(in_wheel))

  return load
