"""Finds or builds the adapters of tf_ops/portable."""

import ctypes
import functools
import os
import pathlib
from collections.abc import Callable

from tf_opkit._build import bundled
from tf_opkit._errors import BuildError
from tf_opkit._runtime import filenames


@functools.cache
def own(name: str) -> ctypes.CDLL:
  """Loads this package's adapter for "xla", "torch" or "litert"."""
  try:
    with bundled.library(f"portable/{name}") as file:
      return ctypes.CDLL(str(file))
  except BuildError as error:
    raise BuildError(
      f"Portable ops need tf-opkit's adapter for {name}. This install has no binary of "
      f"it, and that could not be built: {error}"
    ) from None


def for_library(path: str | os.PathLike[str]) -> Callable[[str], ctypes.CDLL]:
  """Returns what loads an adapter. A wheel's binary has its own beside it."""
  folder = pathlib.Path(os.fsdecode(path)).absolute().parent

  @functools.cache
  def load(name: str) -> ctypes.CDLL:
    beside = folder / filenames.adapter(name)
    return ctypes.CDLL(str(beside)) if beside.exists() else own(name)

  return load
