"""Loads the op libraries that this package wraps."""

import functools
import pathlib
import types
from collections.abc import Callable
from typing import Any

from tf_opkit._build import bundled
from tf_opkit._load import loader, tensorflow
from tf_opkit._opdef import stubs
from tf_opkit._runtime.opdef import signatures


@functools.cache
def _load(folder: str) -> tuple[pathlib.Path, types.ModuleType]:
  with bundled.library(folder) as file:
    return file, tensorflow.load_library(file)


def path(folder: str) -> pathlib.Path:
  """Loads the library of a folder under tf_ops/, and returns where it was."""
  return _load(folder)[0]


def functions(folder: str, home: str) -> dict[str, Callable[..., Any]]:
  """Loads a library, and names its ops' functions for the module `home`."""
  module = _load(folder)[1]
  found = {}
  for op in loader.contents_of(module).ops:
    function = getattr(module, signatures.function_name(op))
    name = signatures.function_name(stubs.without_namespace(op))
    signatures.publish(function, home, name)
    found[name] = function
  return found
