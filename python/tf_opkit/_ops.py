"""The parent of each loaded library's module, whose name says how to load it.

A function is pickled as its name and its module's. So a worker process that
unpickles an op imports that module, and the finder here loads the library.
"""

import importlib.machinery
import os
import sys
import types
import urllib.parse

from tf_opkit._library import elf
from tf_opkit._runtime import loaded
from tf_opkit._toolchain import errors

__path__: list[str] = []

_DIGITS = 16


def module_name(path: str, digest: bytes, *history: str) -> str:
  """Names a library's module.

  Args:
    path: The library's.
    digest: Of its bytes.
    *history: If it can be reloaded, a source of it and the time of its load.
  """
  fields = [digest.hex()[:_DIGITS], path, *history]
  quoted = (urllib.parse.quote(os.fsencode(field)) for field in fields)
  return f"{__name__}.{':'.join(quoted).replace('.', '%2E')}"


def _load(
  digest: str, path: str, source: str = "", when: str = "0"
) -> types.ModuleType:
  for known in () if source else loaded.libraries.values():
    if known.digest.hex().startswith(digest):
      return known.module
  if not loaded.digest(elf.Elf(path).data).hex().startswith(digest):
    raise errors.OpLibraryError(f"{path} has changed since.")
  if not source:
    from tf_opkit._runtime import loader

    return loader.load_library(path)
  from tf_opkit._live import reloading

  return reloading.load(path, object(), frozenset([source]), int(when))


class _Finder:
  def find_spec(
    self, name: str, path: object, target: object = None
  ) -> importlib.machinery.ModuleSpec | None:
    if not (name.startswith(f"{__name__}.") and name.count(":") in (1, 3)):
      return None
    return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

  def create_module(self, spec: object) -> None:
    """Asks for a plain module, which the library's own then replaces."""

  def exec_module(self, module: types.ModuleType) -> None:
    quoted = module.__name__.rpartition(".")[2].split(":")
    fields = [os.fsdecode(urllib.parse.unquote_to_bytes(x)) for x in quoted]
    try:
      sys.modules[module.__name__] = _load(*fields)
    except errors.OpLibraryError as error:
      raise ImportError(
        f"Cannot load the library of a pickled op: {error}\nPickle the op again, "
        "or call tf_opkit.load_library or load_sources in this process, or ship the "
        "op in a wheel."
      ) from None


sys.meta_path.append(_Finder())
