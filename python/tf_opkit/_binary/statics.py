"""Keeps each library's static data its own.

GCC marks the statics of inline functions and templates as unique, so that a whole
process has one of each name. Two libraries with a class of one name would then
share its tables. clang marks them weak, and so do we, after the link: that also
covers static archives and nvcc's objects, which no compiler flag would reach.
"""

import ctypes
import re
from collections.abc import Iterable

from tf_opkit._binary import dynamic_linker, elf

_STB_WEAK, _STB_GNU_UNIQUE = 2, 10

# The address of these is the identity of a type that libraries may share.
_TYPE_IDENTITY = re.compile("TypeIndex4Make.*hash_bit|FastTypeTag")
# Every library has the same of these, from the headers that it includes.
_FROM_HEADERS = re.compile(
  r"_Z(GV)?Z*N?[KR]*(St|4absl|5Eigen|6google|3tsl|3xla|10tensorflow|8tf_opkit|9__gnu)"
)


def unique(library: elf.Elf) -> list[elf.Symbol]:
  """Returns the statics that a process would have only one of."""
  return [x for x in library.symbols if x.info >> 4 == _STB_GNU_UNIQUE]


def meant_to_be_shared(library: elf.Elf) -> list[str]:
  """Names the statics that a library it links to has too. Those must be loaded."""

  def is_shared(name: str) -> bool:
    return bool(_TYPE_IDENTITY.search(name)) or any(
      dynamic_linker.address_of(name, file) for file in library.needed
    )

  # A static's guard goes with it.
  return [
    x.name for x in unique(library) if is_shared(re.sub("^_ZGV", "_Z", x.name))
  ]


def made_private(library: elf.Elf, shared: Iterable[str] = ()) -> bytes:
  """Returns the library's bytes, with all statics but `shared` made its own."""
  data, kept = bytearray(library.data), set(shared)
  for symbol in unique(library):
    if symbol.name not in kept:
      data[symbol.info_at] = _STB_WEAK << 4 | symbol.info & 15
  return bytes(data)


def would_borrow(library: elf.Elf) -> bool:
  """Whether a library, if loaded now, would use statics of another op library."""
  shared = set(meant_to_be_shared(library))
  others = [
    path for path, _ in dynamic_linker.loaded_with(dynamic_linker.OP_REGISTRY)
  ]
  constants = library.headers.get(".rodata", elf.Section(0, 0, 0, 0, 0))

  def matters(symbol: elf.Symbol, address: int) -> bool:
    start = symbol.address - constants.address
    if 0 <= start < constants.size:
      own = library.section(".rodata")[start : start + symbol.size]
      return ctypes.string_at(address, symbol.size) != own
    return not _FROM_HEADERS.match(symbol.name)

  return any(
    matters(symbol, address)
    for symbol in unique(library)
    if symbol.name not in shared and not symbol.name.startswith("_ZGV")
    for other in others
    if (address := dynamic_linker.address_of(symbol.name, other))
  )
