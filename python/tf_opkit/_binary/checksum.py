"""A checksum of what a library puts in memory, which strip and patchelf keep.

It is part of the record's format, and so must never change.
"""

import zlib

from tf_opkit._binary import elf

_SHF_ALLOC, _SHF_TLS = 0x2, 0x400
_PT_LOAD, _PT_DYNAMIC, _PT_TLS, _PT_GNU_EH_FRAME = 1, 2, 7, 0x6474E550
_STT_SECTION = 3

# patchelf moves the dynamic linker's tables. It rewrites the strings, the symbols,
# the dynamic section, the notes and the versions, but not relocations or hashes.
_REWRITTEN = {3, 11, 6, 7, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF}
_MOVED = {4, 9, 19, 5, 0x6FFFFFF6}

# The tags that it adds, removes or changes: the end, NEEDED, STRSZ, SONAME, RPATH,
# DEBUG, RUNPATH and FLAGS_1.
_EDITED_TAGS = {0, 1, 10, 14, 15, 21, 29, 0x6FFFFFFB}


def _mapped(library: elf.Elf, section: elf.Section) -> tuple[int, bytes]:
  """A section's permissions and bytes, as the segments present them."""
  for segment in library.segments:
    start = section.address - segment.address
    if segment.kind == _PT_LOAD and 0 <= start <= segment.size - section.size:
      end = min(start + section.size, segment.file_size)
      data = library.data[segment.offset + start : segment.offset + end]
      return segment.flags, data.rstrip(b"\0")
  return 0, b""


def crc(library: elf.Elf) -> int:
  """Returns the CRC-32 of its code, data, relocations and symbols."""
  sections = {
    name: section
    for name, section in sorted(library.headers.items())
    if section.flags & _SHF_ALLOC and section.size
  }
  tables = {
    section.address: name
    for name, section in sections.items()
    if section.kind in _REWRITTEN | _MOVED
  }
  parts: list[object] = [
    [x[:3] + x[4:6] for x in library.symbols if x.info & 15 != _STT_SECTION],
    [
      (tag, tables.get(value, value) if _holds_address(tag) else value)
      for tag, value in sorted(library.dynamic)
      if tag not in _EDITED_TAGS
    ],
    sorted(
      (x.kind, x.address, x.file_size, x.size)
      for x in library.segments
      if x.kind in (_PT_TLS, _PT_GNU_EH_FRAME)
    ),
    [tables.get(x.address) for x in library.segments if x.kind == _PT_DYNAMIC],
  ]
  total = 0
  for name, section in sections.items():
    if section.kind in _REWRITTEN or (
      section.flags & _SHF_TLS and name not in library.sections
    ):
      continue
    flags, data = _mapped(library, section)
    total = zlib.crc32(data, total)
    if section.kind not in _MOVED:
      parts.append((name, section.address, section.size, flags))
  return zlib.crc32(ascii(parts).encode(), total)


def _holds_address(tag: int) -> bool:
  """Whether it is HASH, STRTAB, SYMTAB, RELA, REL, JMPREL, RELR or GNU's like."""
  gnu = (0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE)
  return tag in (4, 5, 6, 7, 17, 23, 36, *gnu)
