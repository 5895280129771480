"""Reads just enough of a shared library to judge it before `dlopen` does."""

import os
import struct
import sys

from tf_opkit._toolchain import errors

_HEADER = struct.Struct("<4sBB10xHH12xQQ6xHHHHH")
_SEGMENT = struct.Struct("<8xQ16xQ")
_SECTION = struct.Struct("<II16xQQ")
_ELF64_LITTLE_ENDIAN = (2, 1)
_ET_DYN = 3
_SHT_NOBITS = 8
_DT_NEEDED = 1
_MACHINES = {62: "x86-64", 183: "AArch64"}


class Elf:
  """A shared library whose structure is sound.

  Attributes:
    path: Where it lies.
    data: All its bytes.
    sections: Where each section lies in `data`.
  """

  def __init__(self, path: str) -> None:
    """Reads `path`, or raises an OpLibraryError that says what it is."""
    self.path = path
    self.data = _read(path)
    try:
      self.sections = self._parse()
    except (struct.error, IndexError, ValueError):
      raise self.damaged(
        f"it ends after {len(self.data)} bytes, and its headers describe "
        "more, so it is truncated or corrupt"
      ) from None

  def damaged(self, cause: str) -> errors.OpLibraryError:
    """Returns the error for a damaged file."""
    return errors.OpLibraryError(
      f"{self.path} is damaged: {cause}. Rebuild it, or copy it again."
    )

  def section(self, name: str) -> bytes:
    """Returns a section's bytes, or none if there is no such section."""
    return self.data[self.sections.get(name, slice(0))]

  @property
  def needed(self) -> list[str]:
    """The names of the libraries that it links to."""
    strings = self.section(".dynstr")
    try:
      return [
        _string_at(strings, value)
        for tag, value in struct.iter_unpack("<qQ", self.section(".dynamic"))
        if tag == _DT_NEEDED
      ]
    except (struct.error, ValueError):
      raise self.damaged("its list of libraries is unreadable") from None

  def _parse(self) -> dict[str, slice]:
    (_, bits, order, kind, machine, segments_at, sections_at, segment_size,
     segment_count, section_size, section_count, names_index,
    ) = _HEADER.unpack_from(self.data)  # fmt: skip
    with open(sys.executable, "rb") as interpreter:
      ours = _HEADER.unpack(interpreter.read(_HEADER.size))[4]
    if (bits, order) != _ELF64_LITTLE_ENDIAN or machine != ours:
      raise errors.OpLibraryError(
        f"{self.path} was built for "
        f"{_MACHINES.get(machine, 'another processor')}, but this machine is "
        f"{os.uname().machine}. Rebuild it here."
      )
    if kind != _ET_DYN:
      raise errors.OpLibraryError(
        f"{self.path} is an object file or a program, not a shared library. "
        "Link it with -shared."
      )
    for i in range(segment_count):
      self._span(
        *_SEGMENT.unpack_from(self.data, segments_at + i * segment_size)
      )
    if not section_count:
      return {}
    self._span(sections_at, section_count * section_size)
    table = [
      _SECTION.unpack_from(self.data, sections_at + i * section_size)
      for i in range(section_count)
    ]
    names = self.data[self._span(*table[names_index][2:])]
    return {
      _string_at(names, name): self._span(start, size)
      for name, section_kind, start, size in table
      if section_kind != _SHT_NOBITS
    }

  def _span(self, start: int, size: int) -> slice:
    if size and start + size > len(self.data):
      raise IndexError(start + size)
    return slice(start, start + size)


def _string_at(strings: bytes, start: int) -> str:
  return os.fsdecode(strings[start : strings.index(0, start)])


def _read(path: str) -> bytes:
  if not os.path.isfile(path):
    cause = "is not a file" if os.path.exists(path) else "does not exist"
    raise errors.OpLibraryError(
      f"{path} {cause}. Give the path of a built .so file; under Bazel, also "
      "list it in `data`."
    )
  try:
    with open(path, "rb", buffering=0) as file:
      start = file.read(4)
      if start != b"\x7fELF":
        found = f"starts with {start!r}" if start else "is empty"
        raise errors.OpLibraryError(
          f"{path} is not an ELF shared library: it {found}. Give the path "
          "of a .so file built for Linux."
        )
      file.seek(0)
      return file.readall()
  except OSError as error:
    raise errors.OpLibraryError(
      f"Cannot read {path}: {error.strerror}."
    ) from None
