"""Tells what a library or a wheel registers, without loading it into this process."""

import pathlib
import tempfile
import zipfile
import zlib

from tf_opkit._binary import elf, probe, record
from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._runtime import filenames
from tf_opkit._runtime.portable import onnxruntime_file
from tf_opkit._toolchain import target


def is_library(path: pathlib.Path) -> bool:
  """Whether a path is, or is named as, a shared library."""
  if not path.is_file():
    return False
  with open(path, "rb") as file:
    return file.read(4) == b"\x7fELF" or ".so" in path.suffixes


def _with_the_ops(path: pathlib.Path, folder: str) -> elf.Elf:
  """Reads a library, or the one that is appended to it for ONNX Runtime."""
  library = elf.Elf(str(path.resolve()))
  if not (appended := onnxruntime_file.library_in(library.data)):
    return library
  file = pathlib.Path(tempfile.mkdtemp(dir=folder), path.name).resolve()
  file.write_bytes(appended)
  return elf.Elf(str(file))


def read(path: pathlib.Path) -> tuple[str | None, contents.Contents]:
  """Returns the TensorFlow version in a library's record, if any, and its contents."""
  with tempfile.TemporaryDirectory() as folder:
    return _read(_with_the_ops(path, folder))


def _read(library: elf.Elf) -> tuple[str | None, contents.Contents]:
  built = record.read(library, as_built=True)
  registered = built and built.contents
  if not registered and library.is_portable:
    with probe.Probe(target.PORTABLE) as prober:
      registered = prober.examine(library.path).files[library.path]
  elif not registered:
    if built:
      built.require(target.installed(), library.path)
    with probe.Probe(target.installed()) as prober:
      registered = prober.examine(library.path).files[library.path]
  if library.is_portable:
    return target.PORTABLE.version, registered
  return built.tensorflow if built else None, registered


def by_release(path: pathlib.Path) -> dict[str, list[contents.Contents]]:
  """Returns what a library or a wheel holds, for each release of TensorFlow."""
  with tempfile.TemporaryDirectory() as folder:
    files = [path] if is_library(path) else _unpacked(path, folder)
    found: dict[str, list[contents.Contents]] = {}
    for version, registered in map(read, files):
      release = filenames.release(version or target.installed().version)
      found.setdefault(release, []).append(registered)
  return found


def portable_files(path: pathlib.Path, folder: str) -> list[str]:
  """Returns the portable binaries in a library or a wheel.

  A wheel is unpacked inside `folder`.
  """
  files = (
    [path]
    if is_library(path)
    else _unpacked(path, tempfile.mkdtemp(dir=folder))
  )
  found = (_with_the_ops(file, folder) for file in files)
  return [library.path for library in found if library.is_portable]


def _unpacked(wheel: pathlib.Path, folder: str) -> list[pathlib.Path]:
  try:
    with zipfile.ZipFile(wheel) as archive:
      archive.extractall(folder, [x for x in archive.namelist() if ".so" in x])
  except (zipfile.BadZipFile, zlib.error, EOFError, IsADirectoryError):
    raise OpLibraryError(
      f"{wheel} is not an op library or a wheel, or it is damaged."
    ) from None
  found = [
    file
    for file in sorted(pathlib.Path(folder).rglob("*.so"))
    if target.FRAMEWORK in (library := elf.Elf(str(file))).needed
    or library.is_portable
  ]
  if not found:
    raise OpLibraryError(
      f"{wheel} holds no op library. Give a wheel with binaries or, for a Keras "
      "model, what model.export() writes."
    )
  return found
