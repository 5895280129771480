"""The record that a library carries of itself, in a section named `.tf_opkit`.

The section is eight hex digits, then a JSON object. The digits are the CRC-32 of
the rest of the file. docs/contributing.md lists the object's fields. Every
format that was ever written must stay readable.
"""

import dataclasses
import json
import os
import tempfile
import zlib
from collections.abc import Sequence

from tf_opkit._binary import checksum, elf
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._runtime import filenames, records
from tf_opkit._toolchain import platforms, target

_SECTION = ".tf_opkit"
# They have the same fields. A release that knows only format 1 treats a portable
# library as having no record, and probes it. Otherwise it would refuse its version.
_FORMAT, _PORTABLE_FORMAT = 1, 2
_DIGITS = 8


@dataclasses.dataclass(frozen=True)
class Record:
  """What the build knew about a library.

  Attributes:
    tensorflow: The version that it was built for, or "portable".
    rebuild: The command that builds it.
    contents: What it registers, or None if only a probe can tell: the file was
      edited after the build, or the files it links to register things too.
    abi: `Target.abi`, or "" if that is not known.
    self_contained: Whether it registers nothing but ops and kernels, so that loading
      it is safe wherever those are not taken.
    op_names: The ops that it declares, for a wheel's loader.
  """

  tensorflow: str
  rebuild: str
  contents: contents.Contents | None
  abi: str = ""
  self_contained: bool = False
  op_names: Sequence[str] = ()

  @property
  def is_portable(self) -> bool:
    """Whether it fits every TensorFlow."""
    return self.tensorflow == target.PORTABLE.version

  def misfit(self, tensorflow: target.Target) -> str:
    """Says how it was built for another TensorFlow, or returns ""."""
    if self.is_portable:
      return ""
    if filenames.release(self.tensorflow) != tensorflow.release:
      return (
        f"was built for TensorFlow {self.tensorflow}, but {tensorflow.version} "
        "is installed."
      )
    if self.abi and tensorflow.abi and self.abi != tensorflow.abi:
      return (
        f"was built for another build of TensorFlow {self.tensorflow}, with the "
        f"ABI of {self.abi}. The one installed has {tensorflow.abi}: those of "
        "pip and of conda differ."
      )
    return ""

  def require(self, tensorflow: target.Target, path: str) -> None:
    """Raises unless the library at `path` was built for that TensorFlow."""
    if cause := self.misfit(tensorflow):
      raise OpLibraryError(f"{path} {cause}\nRebuild it with: {self.rebuild}")


def _json(record: Record, code_crc: int, image_crc: int, **more: str) -> bytes:
  fields = {
    "format": _PORTABLE_FORMAT if record.is_portable else _FORMAT,
    "tensorflow": record.tensorflow,
    "abi": record.abi,
    "rebuild": record.rebuild,
    "code_crc": code_crc,
    "contents": record.contents and record.contents.to_json(),
    "self_contained": record.self_contained,
    "op_names": record.op_names,
    "image_crc": f"{image_crc:08x}",
  }
  return json.dumps(fields | more).encode()


def write(record: Record, source: str, output: str, objcopy: str) -> None:
  """Copies the library `source` to `output`, with `record` inside."""
  from tf_opkit._toolchain import commands  # A load is quicker without it.

  with tempfile.NamedTemporaryFile() as section:
    section.write(b"0" * _DIGITS + _json(record, _code_crc(elf.Elf(source)), 0))
    section.flush()
    result = commands.run(
      [
        objcopy,
        f"--remove-section={_SECTION}",
        f"--add-section={_SECTION}={section.name}",
        source,
        output,
      ]
    )
  if result.returncode:
    raise BuildError(f"Cannot write {output}: {result.stdout}")
  os.chmod(output, 0o755)
  complete(output)


def unsealed(record: Record, platform: str) -> bytes:
  """Returns a record for a cross-compile to link in, with room for its checksums."""
  return b"0" * _DIGITS + _json(record, 2**32 - 1, 0, platform=platform)


def complete(path: str) -> None:
  """Fills in the checksums of the record in a library for any Linux."""
  library = elf.Elf(path, for_any_machine=True)
  old = library.section(_SECTION)[_DIGITS:]
  fields = json.loads(old) | {
    "code_crc": _code_crc(library),
    "image_crc": f"{checksum.crc(library):08x}",
  }
  with open(path, "r+b", buffering=0) as file:
    at = library.sections[_SECTION].start + _DIGITS
    os.pwrite(file.fileno(), json.dumps(fields).encode().ljust(len(old)), at)
  seal(path)


def of_other_platform(path: str) -> contents.Contents | None:
  """Returns what a library registers, if it was cross-compiled for another machine."""
  fields = records.find(path)
  name = fields.get("platform", "")
  if name in platforms.ALL and platforms.other(name):
    return contents.Contents.from_json(fields["contents"])
  return None


def seal(path: str) -> None:
  """Updates the record's checksum of the file to match the file as it is now."""
  library = elf.Elf(path, for_any_machine=True)
  with open(path, "r+b", buffering=0) as file:
    os.pwrite(
      file.fileno(), _file_crc(library), library.sections[_SECTION].start
    )


def is_untouched(library: elf.Elf) -> bool:
  """Whether it has a record, and no byte has changed since that was sealed."""
  section = library.section(_SECTION)
  return bool(section) and section[:_DIGITS] == _file_crc(library)


def read(library: elf.Elf, *, as_built: bool = False) -> Record | None:
  """Returns the library's record, or None if it has none that we know.

  Args:
    library: Any shared library.
    as_built: Whether to give its contents even if strip or patchelf changed it.
  """
  section = library.section(_SECTION)
  if not section:
    return None
  try:
    fields = json.loads(section[_DIGITS:])
    if fields["format"] not in (_FORMAT, _PORTABLE_FORMAT):
      return None
    # strip and patchelf change a file but not its image; damage changes either.
    untouched = is_untouched(library)
    if not untouched and (
      fields["code_crc"] != _code_crc(library)
      or fields.get("image_crc") not in (None, f"{checksum.crc(library):08x}")
    ):
      raise library.damaged(
        "its code or data differs from the checksum in its record"
      )
    known = (untouched or as_built) and fields["contents"]
    return Record(
      fields["tensorflow"],
      fields["rebuild"],
      contents.Contents.from_json(known) if known else None,
      fields.get("abi", ""),
      untouched and fields.get("self_contained", False),
      tuple(fields.get("op_names", ())),
    )
  except (ValueError, KeyError, TypeError):
    raise library.damaged("its record is unreadable") from None


def _file_crc(library: elf.Elf) -> bytes:
  data, at = memoryview(library.data), library.sections[_SECTION].start
  return b"%08x" % zlib.crc32(data[at + _DIGITS :], zlib.crc32(data[:at]))


def _code_crc(library: elf.Elf) -> int:
  return zlib.crc32(library.section(".text") + library.section(".rodata"))
