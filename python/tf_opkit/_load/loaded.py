"""What this process has loaded, and whether a file on disk is still that."""

import hashlib
import os
import pathlib
import re
import types
from collections.abc import Mapping
from typing import NamedTuple

from tf_opkit._binary import dynamic_linker, elf
from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import contents


class Library(NamedTuple):
  """An op library that the loader has loaded.

  Attributes:
    digest: The hash of its bytes.
    contents: What it registered.
    module: Its ops' functions.
    file: An open descriptor, by which a probe reaches it even once it is deleted.
  """

  digest: bytes
  contents: contents.Contents
  module: types.ModuleType
  file: int


libraries: dict[str, Library] = {}  # By real path.
# The file of each library that has portable ops, in any host, by its handle.
portable_files: dict[int, elf.Elf] = {}
_dependencies: dict[
  str, bytes
] = {}  # The digest of each library that they link to.


def digest(data: bytes) -> bytes:
  """Returns the hash of a file's bytes."""
  return hashlib.sha256(data).digest()


def _digest_of(path: str) -> bytes:
  return digest(pathlib.Path(path).read_bytes())


def changed(file: str) -> OpLibraryError:
  """Returns the error for a file that is no longer what was loaded."""
  return OpLibraryError(
    f"{file} has changed since this process loaded it, and TensorFlow cannot "
    "unload ops. Restart Python to use the new build."
  )


def check_dependencies(needed: Mapping[str, str]) -> None:
  """Raises if a library would get other code than it would in a new process.

  Args:
    needed: Its `dynamic_linker.dependencies`.
  """
  for name, file in needed.items():
    if not file or (mapped := dynamic_linker.mapped_file(name)) is None:
      continue
    is_same_file = mapped == os.path.realpath(file)
    is_another = not is_same_file and os.path.exists(mapped)
    # A version in the name is a promise that any copy will do.
    elsewhere = os.path.dirname(mapped) != os.path.dirname(
      os.path.realpath(file)
    )
    if elsewhere and re.search(r"\.so\.\d", name):
      continue
    was = _dependencies.get(name) or (is_another and _digest_of(mapped))
    if was == _digest_of(file) if was else is_same_file:
      continue
    if is_another and elsewhere:
      raise OpLibraryError(
        f"{file} cannot be loaded, as this process has another {name}: {mapped}. "
        "Rename one of the two, or restart Python."
      )
    raise changed(file)


def remember_dependencies(brought_in: Mapping[str, str]) -> None:
  """Records the digests of the `dynamic_linker.dependencies` that a load brought in."""
  for name, file in brought_in.items():
    if file and dynamic_linker.loaded_path(name):
      _dependencies[name] = _digest_of(file)
