"""The memory of native/shared.h, and what a call left in it."""

import ctypes
import functools
import mmap
import pathlib
import re
import struct
from typing import Any

import numpy as np

from tf_opkit._check.fuzz.inputs import solve

_U32, _U64 = ctypes.c_uint32, ctypes.c_uint64
_MAX_COMPARISONS = 400  # The last ones, which decided how the call ended.


class Shared(ctypes.Structure):
  """See the header."""

  _fields_ = (
    *((name, _U64) for name in ("begin", "end", "epoch")),
    ("part", ctypes.c_char * 32),
    ("frame_count", _U64),
    ("frames", _U64 * 64),
    ("lacked_memory", _U64),
    ("stray", ctypes.c_char * 128),
    ("exception_type", ctypes.c_char * 256),
    ("exception_text", ctypes.c_char * 512),
    *(
      (name, _U32) for name in ("block_count", "comparison_count", "text_count")
    ),
    ("blocks_before_compute", _U32),
    ("blocks", _U32 * (1 << 15)),
    ("comparisons", _U64 * 4 * (1 << 12)),
    ("texts", ctypes.c_uint8 * 128 * 64),
    ("is_lazy", _U32),
    ("was_cut_short", _U32),
    ("ints", _U32 * 2 * (1 << 10)),
  )

  @classmethod
  def new(cls) -> "Shared":
    """Returns new memory that is shared with children forked later."""
    return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

  def clear(self) -> None:
    """Prepares for a call."""
    self.epoch += 1
    self.part, self.stray, self.exception_type = b"kernel", b"", b""
    self.frame_count = self.lacked_memory = 0
    self.block_count = self.comparison_count = self.text_count = 0
    self.blocks_before_compute = self.is_lazy = self.was_cut_short = 0

  def entered(self) -> list[int]:
    """Returns the blocks of the last call, in order."""
    return list(self.blocks[: self.block_count])

  def largest_ints(self) -> dict[int, int]:
    """Returns the largest int at each site, after a call on lazy tensors."""
    return {site: largest for site, largest in self.ints if site}

  def compared(self) -> list[solve.Comparison]:
    """Returns the comparisons of the last call, in order."""
    rows = np.frombuffer(self.comparisons, np.uint64).reshape(-1, 4)
    found = [
      solve.Comparison(site, size, _number(left, size), _number(right, size))
      for site, size, left, right in rows[: self.comparison_count][
        -_MAX_COMPARISONS:
      ].tolist()
      if size != 8 or not _are_addresses(left, right)
    ]
    for text in map(bytes, self.texts[: self.text_count]):
      left, right = text[2:][: text[0]], text[65:][: text[1]]
      found.append(solve.Comparison(0, len(left), left, right))
    return found


@functools.cache
def _heap() -> range:
  """Returns the heap's addresses, which are low in a non-PIE Python and its forks."""
  maps = pathlib.Path("/proc/self/maps").read_bytes()
  found = re.search(rb"(?m)^(\w+)-(\w+) .*\[heap\]$", maps)
  return (
    range(int(found[1], 16), int(found[2], 16) + 2**30) if found else range(0)
  )


def _are_addresses(*sides: int) -> bool:
  """Whether a comparison is of pointers, which would mean nothing as an input."""
  return any(2**46 <= x < 2**48 for x in sides) or (
    any(sides) and all(x in _heap() for x in sides if x)
  )


def _number(bits: int, size: int) -> Any:
  if not size:
    return struct.unpack("<d", bits.to_bytes(8, "little"))[0]
  is_negative = size > 1 and bits >> (8 * size - 1) & 1
  return bits - (1 << 8 * size) if is_negative else bits
