"""Lets another process unpickle an op, by loading the op's library on import.

A function is pickled as its name and its module's name. Each loaded library's module
is named as a submodule of this one, with the library's path and digest in the name.
A worker that unpickles an op imports that name, and the finder here loads the library.
"""

import importlib.machinery
import sys
import types

import tf_opkit
from tf_opkit._binary import elf
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loaded, other_hosts, pickling
from tf_opkit._runtime.portable import identity

__path__: list[str] = []


def _load(
  digest: str, path: str, source: str = "", when: str = "0"
) -> types.ModuleType:
  if digest in identity.TITLES:
    return other_hosts.load_library(digest, path)
  for known in () if source else loaded.libraries.values():
    if known.digest.hex().startswith(digest):
      return known.module
  if not loaded.digest(elf.Elf(path).data).hex().startswith(digest):
    raise OpLibraryError(f"{path} has changed since.")
  if not source:
    return tf_opkit.load_library(path)
  from tf_opkit._reload import reloading  # It imports TensorFlow.

  return reloading.load(path, object(), frozenset([source]), int(when))


class _Finder:
  def find_spec(
    self, name: str, path: object, target: object = None
  ) -> importlib.machinery.ModuleSpec | None:
    if not (name.startswith(f"{__name__}.") and ":" in name):
      return None
    return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

  def create_module(self, spec: object) -> None:
    """Asks for a plain module. `exec_module` replaces it with the library's."""

  def exec_module(self, module: types.ModuleType) -> None:
    fields = pickling.fields_of(module.__name__)
    try:
      if fields[-1] == "keras":
        found = _load(*fields[:-1])
        found = other_hosts.host_module("keras").over(found)
      else:
        found = _load(*fields)
      sys.modules[module.__name__] = found
    except OpLibraryError as error:
      raise ImportError(
        f"Cannot load the library of a pickled op: {error}\nPickle the op again, "
        "or call tf_opkit.load_library or load_sources in this process, or ship the "
        "op in a wheel."
      ) from None


sys.meta_path.append(_Finder())
