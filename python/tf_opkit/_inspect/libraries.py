"""Tells what a library or a wheel registers, without loading it into this process."""

import pathlib
import tempfile
import zipfile
import zlib
from collections.abc import Sequence

from tf_opkit._binary import elf, probe, record
from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._runtime import filenames
from tf_opkit._runtime.portable import onnxruntime_file
from tf_opkit._toolchain import platforms, target

_SUFFIXES = {x.suffix for x in platforms.ALL.values()}


def is_library(path: pathlib.Path) -> bool:
  """Whether a path is, or is named as, a shared library."""
  if not path.is_file():
    return False
  with open(path, "rb") as file:
    return file.read(4) == b"\x7fELF" or bool(_SUFFIXES & set(path.suffixes))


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
  if registered := record.of_other_platform(str(path)):
    return target.PORTABLE.version, registered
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


def portable_files(paths: Sequence[pathlib.Path], folder: str) -> list[str]:
  """Returns the portable binaries in libraries and wheels.

  It gives those of other platforms only if there are none for this machine. Wheels are
  unpacked inside `folder`.
  """
  files = [
    file
    for x in paths
    for file in (
      [x] if is_library(x) else _unpacked(x, tempfile.mkdtemp(dir=folder))
    )
  ]
  foreign = [x for x in files if record.of_other_platform(str(x))]
  found = (_with_the_ops(x, folder) for x in files if x not in foreign)
  return [x.path for x in found if x.is_portable] or list(map(str, foreign))


def _is_op_library(file: pathlib.Path) -> bool:
  if record.of_other_platform(str(file)):
    return file.name == f"portable{file.suffix}"
  library = elf.Elf(str(file)) if file.suffix == ".so" else None
  return bool(
    library and (target.FRAMEWORK in library.needed or library.is_portable)
  )


def _unpacked(wheel: pathlib.Path, folder: str) -> list[pathlib.Path]:
  try:
    with zipfile.ZipFile(wheel) as archive:
      archive.extractall(
        folder,
        [x for x in archive.namelist() if any(s in x for s in _SUFFIXES)],
      )
  except (zipfile.BadZipFile, zlib.error, EOFError, IsADirectoryError):
    raise OpLibraryError(
      f"{wheel} is not an op library or a wheel, or it is damaged."
    ) from None
  files = sorted(
    x for s in _SUFFIXES for x in pathlib.Path(folder).rglob(f"*{s}")
  )
  found = list(filter(_is_op_library, files))
  if not found:
    raise OpLibraryError(
      f"{wheel} holds no op library. Give a wheel with binaries or, for a Keras "
      "model, what model.export() writes."
    )
  return found
