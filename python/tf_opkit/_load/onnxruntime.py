"""Gives a portable library that is already built to ONNX Runtime."""

import os
import pathlib
import tempfile

from tf_opkit._binary import elf
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import adapters, loaded, other_hosts
from tf_opkit._runtime.portable import cached_files, onnxruntime_file
from tf_opkit._runtime.portable.portable_op import Op

# By the digest of a library.
_folders: dict[bytes, "tempfile.TemporaryDirectory[str]"] = {}


def with_adapter(library: elf.Elf) -> bytes:
  """Returns the bytes of a file for `register_custom_ops_library`."""
  if library.adapter:
    raise OpLibraryError(f"{library.path} is already for {library.adapter}.")
  if b"\0opkit_table\0" not in library.section(".dynstr"):
    raise OpLibraryError(
      f"{library.path} is from too old a tf-opkit for ONNX Runtime. Build it again."
    )
  adapter = adapters.for_library(library.path)("onnxruntime")._name
  return onnxruntime_file.joined(
    pathlib.Path(adapter).read_bytes(), library.data
  )


def _cached(library: elf.Elf) -> str:
  name = os.path.basename(library.path).partition(".")[0]
  return onnxruntime_file.cached(with_adapter(library), name)


def temporary(library: elf.Elf) -> str:
  """Returns a file that lasts for this process, so that edits do not fill the cache."""
  if (digest := loaded.digest(library.data)) not in _folders:
    _folders[digest] = tempfile.TemporaryDirectory()
  file = pathlib.Path(_folders[digest].name, "ops.so")
  return cached_files.write(with_adapter(library), file)


def library_for(path: str | os.PathLike[str]) -> str:
  """Returns the path of ONNX Runtime's file for a portable library."""
  return _cached(other_hosts.portable_file(path))


def write(path: str, output: pathlib.Path) -> None:
  """Like `library_for`, but writes the file to `output`."""
  cached_files.write(with_adapter(other_hosts.portable_file(path)), output)


def library_of(op: Op) -> str:
  """Like `library_for`, for the library of an op that some host has loaded."""
  library = loaded.portable_files.get(op.code._handle)
  if not library:
    raise OpLibraryError(
      f"{op.name} was loaded by its wheel, without tf-opkit. Upgrade tf-opkit."
    )
  if not library.is_portable:
    raise OpLibraryError(
      f"{op.name} is in {library.path}, which also has classic ops. For ONNX "
      "Runtime, move it to a library of only portable ops."
    )
  return _cached(library)
