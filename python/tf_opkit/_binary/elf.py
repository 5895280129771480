"""Reads just enough of a shared library to judge it before `dlopen` does."""

import contextlib
import functools
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from tf_opkit._errors import OpLibraryError

_HEADER = struct.Struct("<4sBB10xHH12xQQ6xHHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQQ")
_SECTION = struct.Struct("<IIQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_NEEDED_FILE = struct.Struct("<2xHIII")
_NEEDED_VERSION = struct.Struct("<8xII")
_ELF64_LITTLE_ENDIAN = (2, 1)
_ET_DYN = 3
_SHT_NOBITS = 8
_DT_NEEDED, _DT_RPATH, _DT_RUNPATH = 1, 15, 29
_MACHINES = {62: "x86-64", 183: "AArch64"}


class Segment(NamedTuple):
  """A program header."""

  kind: int
  flags: int
  offset: int
  address: int
  file_size: int
  size: int


class Section(NamedTuple):
  """A section header, less its name."""

  kind: int
  flags: int
  address: int
  offset: int
  size: int


class Symbol(NamedTuple):
  """A dynamic symbol. `section` is 0 if the file only uses it."""

  name: str
  info: int
  visibility: int
  section: int
  address: int
  size: int
  info_at: int  # Where `info` lies in the file.


@functools.cache
def _this_machine() -> int:
  # Not sys.executable, which may be a script.
  with open("/proc/self/exe", "rb") as interpreter:
    return int(_HEADER.unpack(interpreter.read(_HEADER.size))[4])


class Elf:
  """A shared library whose structure is sound.

  Attributes:
    path: Where it lies.
    data: All its bytes.
    segments: What the dynamic linker reads of it.
    headers: Each section's, by name.
    sections: Where each section that has bytes lies in `data`.
  """

  def __init__(self, path: str, *, for_any_machine: bool = False) -> None:
    """Reads `path`, or raises an OpLibraryError that says what it is."""
    self.path, self._for_any_machine = path, for_any_machine
    self.data = _read(path)
    with self._reading(
      f"it ends after {len(self.data)} bytes, and its headers describe more, "
      "so it is truncated or corrupt"
    ):
      self.segments, self.headers = self._parse()
      self.sections = {
        name: self._span(header.offset, header.size)
        for name, header in self.headers.items()
        if header.kind != _SHT_NOBITS
      }

  @contextlib.contextmanager
  def _reading(self, cause: str) -> Iterator[None]:
    try:
      yield
    except (struct.error, IndexError, OverflowError, ValueError):
      raise self.damaged(cause) from None

  def damaged(self, cause: str) -> OpLibraryError:
    """Returns the error for a damaged file."""
    return OpLibraryError(
      f"{self.path} is damaged: {cause}. Rebuild it, or copy it again."
    )

  def section(self, name: str) -> bytes:
    """Returns a section's bytes, or none if there is no such section."""
    return self.data[self.sections.get(name, slice(0))]

  @property
  def has_portable_ops(self) -> bool:
    """Whether it was built with opkit/op.h."""
    names = self.section(".dynstr")
    return b"\0opkit_table\0" in names or b"\0opkit_describe_1\0" in names

  @property
  def adapter(self) -> str:
    """Names the runtime whose adapter is linked into it, or is ""."""
    entries = {
      b"\0tflite_plugin_create_delegate\0": "LiteRT",
      b"\0RegisterCustomOps\0": "ONNX Runtime",
    }
    names = self.section(".dynstr") if self.is_portable else b""
    return next((x for entry, x in entries.items() if entry in names), "")

  @property
  def is_simulated(self) -> bool:
    """Whether it was built for the simulated GPU."""
    return b"\0opkit_refuse\0" in self.section(".dynstr")

  @property
  def needs_a_real_gpu(self) -> bool:
    """Whether it holds CUDA kernels that the simulated GPU cannot run."""
    return ".nv_fatbin" in self.sections and not self.is_simulated

  @property
  def is_portable(self) -> bool:
    """Whether it has portable ops, and nothing that ties it to a TensorFlow."""
    return self.has_portable_ops and not (
      b"libtensorflow_" in (names := self.section(".dynstr"))
      or b"\0_ZN10tensorflow" in names
    )

  @functools.cached_property
  def dynamic(self) -> list[tuple[int, int]]:
    """The tags and values of its dynamic section."""
    with self._reading("its dynamic section is unreadable"):
      return list(struct.iter_unpack("<qQ", self.section(".dynamic")))

  @functools.cached_property
  def needed(self) -> list[str]:
    """The names of the libraries that it links to."""
    strings = self.section(".dynstr")
    with self._reading("its list of libraries is unreadable"):
      return [
        _string_at(strings, value)
        for tag, value in self.dynamic
        if tag == _DT_NEEDED
      ]

  @property
  def search_paths(self) -> dict[int, str]:
    """Its lists of folders for those, by their offsets in .dynstr."""
    strings = self.section(".dynstr")
    return {
      value: _string_at(strings, value)
      for tag, value in self.dynamic
      if tag in (_DT_RPATH, _DT_RUNPATH)
    }

  @functools.cached_property
  def needed_versions(self) -> list[tuple[str, str]]:
    """Each library and symbol version that it needs, as (libc.so.6, GLIBC_2.14)."""
    strings, table = self.section(".dynstr"), self.section(".gnu.version_r")
    found, at, step = [], 0, len(table)
    with self._reading("its list of symbol versions is unreadable"):
      while step:
        count, file, offset, step = _NEEDED_FILE.unpack_from(table, at)
        for _ in range(count):
          name, gap = _NEEDED_VERSION.unpack_from(table, at + offset)
          found.append((_string_at(strings, file), _string_at(strings, name)))
          offset += gap
        at += step
    return found

  @functools.cached_property
  def symbols(self) -> list[Symbol]:
    """What it offers to other files, and what it takes from them."""
    strings = self.section(".dynstr")
    table = self.sections.get(".dynsym", slice(0, 0))
    found = []
    with self._reading("its list of symbols is unreadable"):
      for at in range(table.start, table.stop, _SYMBOL.size):
        name, *fields = _SYMBOL.unpack_from(self.data, at)
        found.append(Symbol._make([_string_at(strings, name), *fields, at + 4]))
    return found

  def _parse(self) -> tuple[list[Segment], dict[str, Section]]:
    (_, bits, order, kind, machine, segments_at, sections_at, segment_size,
     segment_count, section_size, section_count, names_index,
    ) = _HEADER.unpack_from(self.data)  # fmt: skip
    fits = self._for_any_machine or machine == _this_machine()
    if (bits, order) != _ELF64_LITTLE_ENDIAN or not fits:
      raise OpLibraryError(
        f"{self.path} was built for "
        f"{_MACHINES.get(machine, 'another processor')}, but this machine is "
        f"{os.uname().machine}. Rebuild it here."
      )
    if kind != _ET_DYN:
      raise OpLibraryError(
        f"{self.path} is an object file or a program, not a shared library. "
        "Link it with -shared."
      )
    segments = [
      Segment(*_SEGMENT.unpack_from(self.data, segments_at + i * segment_size))
      for i in range(segment_count)
    ]
    for segment in segments:
      self._span(segment.offset, segment.file_size)
    if not section_count:
      return segments, {}
    self._span(sections_at, section_count * section_size)
    table = [
      _SECTION.unpack_from(self.data, sections_at + i * section_size)
      for i in range(section_count)
    ]
    names = self.data[self._span(*table[names_index][-2:])]
    return segments, {
      _string_at(names, name): Section(*fields) for name, *fields in table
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
    raise OpLibraryError(
      f"{path} {cause}. Give the path of a built .so file; under Bazel, also "
      "list it in `data`."
    )
  try:
    with open(path, "rb", buffering=0) as file:
      start = file.read(4)
      if start != b"\x7fELF":
        found = f"starts with {start!r}" if start else "is empty"
        raise OpLibraryError(
          f"{path} is not an ELF shared library: it {found}. Give the path "
          "of a .so file built for Linux."
        )
      file.seek(0)
      return file.readall()
  except OSError as error:
    raise OpLibraryError(f"Cannot read {path}: {error.strerror}.") from None
