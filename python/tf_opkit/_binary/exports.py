"""Lists what a shared library of Linux, Windows or macOS exports."""

import mmap
import struct
from collections.abc import Iterator
from typing import Any

_SHT_DYNSYM = 11
_LC_DYLD_INFO_ONLY, _LC_DYLD_EXPORTS_TRIE = 0x80000022, 0x80000033


def _at(data: mmap.mmap, start: int, form: str) -> tuple[Any, ...]:
  return struct.unpack_from(f"<{form}", data, start)


def _string(data: mmap.mmap, start: int) -> bytes:
  return data[start : data.find(b"\0", start)]


def _of_elf(data: mmap.mmap) -> Iterator[bytes]:
  table, step, count = _at(data, 40, "Q10xHH")
  sections = [_at(data, table + i * step, "4xI16xQQI") for i in range(count)]
  for kind, start, size, names in sections:
    symbols = data[start : start + size] if kind == _SHT_DYNSYM else b""
    for name, section in struct.iter_unpack("<I2xH16x", symbols):
      if name and section:
        yield _string(data, sections[names][1] + name)


def _of_pe(data: mmap.mmap) -> Iterator[bytes]:
  (header,) = _at(data, 60, "I")
  count, optional_size = _at(data, header + 6, "H12xH")
  table = header + 24 + optional_size
  sections = [_at(data, table + 40 * i, "12xI4xI") for i in range(count)]

  def in_file(address: int) -> int:
    start, offset = max(x for x in sections if x[0] <= address)
    return int(address - start + offset)

  (directory,) = _at(data, header + 136, "I")
  count, names = (
    _at(data, in_file(directory) + 24, "I4xI") if directory else (0, 0)
  )
  for address in _at(data, in_file(names), f"{count}I") if count else ():
    yield _string(data, in_file(address))


def _leb128(data: mmap.mmap, start: int) -> tuple[int, int]:
  """Returns a number, and where it ends."""
  end = next(i for i in range(start, len(data)) if data[i] < 128) + 1
  return sum((x & 127) << 7 * i for i, x in enumerate(data[start:end])), end


def _of_trie(data: mmap.mmap, root: int) -> Iterator[bytes]:
  nodes = [(root, b"")]
  for at, name in nodes:
    size, at = _leb128(data, at)
    if size:
      yield name.removeprefix(b"_")  # As dlsym spells it.
    children, at = data[at + size], at + size + 1
    for _ in range(children):
      edge = _string(data, at)
      child, at = _leb128(data, at + len(edge) + 1)
      nodes.append((root + child, name + edge))


def _of_mach_o(data: mmap.mmap) -> Iterator[bytes]:
  at = 32
  for _ in range(_at(data, 16, "I")[0]):
    kind, size = _at(data, at, "II")
    if field := {_LC_DYLD_INFO_ONLY: 40, _LC_DYLD_EXPORTS_TRIE: 8}.get(kind):
      root, length = _at(data, at + field, "II")
      yield from _of_trie(data, root) if length else ()
    at += size


_READERS = {b"\x7fE": _of_elf, b"MZ": _of_pe, b"\xcf\xfa": _of_mach_o}


def read(path: str) -> set[str]:
  """Returns the names that a sound 64-bit library defines for others."""
  with (
    open(path, "rb") as file,
    mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
  ):
    return {x.decode("latin-1") for x in _READERS[data[:2]](data)}
