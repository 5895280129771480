"""Samples where op libraries spend their CPU time."""

import collections
import ctypes
import functools
import itertools
import pathlib
import re
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

from tf_opkit._load import copies
from tf_opkit._toolchain import compiler

_SOURCE = pathlib.Path(__file__).with_name("sampler.c")
_ENOUGH = 120  # Stacks.
# The libraries that a kernel calls, or is called by.
_NO_OP_LIBRARY = re.compile(
  r"(^|/)(lib(c|m|mvec|gcc_s|stdc\+\+|pthread|gomp|tensorflow\w*|python[\d.]*)[-.]"
  r"[^/]*|ld-linux[^/]*|linux-vdso[^/]*|python[\d.]*|_pywrap[^/]*|lib_pywrap[^/]*"
  r"|[^/]*\.cpython-[^/]*|[^/]*sampler\.so)$"
)


class Stack(NamedTuple):
  """The frames of a stack that are in one op library.

  Attributes:
    library: The path by which it was loaded.
    offsets: From the innermost out. All but the running one are return addresses.
    is_calling: Whether the running code is outside the library, as in `expf`.
  """

  library: str
  offsets: tuple[int, ...]
  is_calling: bool


class _Place(ctypes.Structure):  # Dl_info.
  _fields_ = (
    ("file", ctypes.c_char_p),
    ("base", ctypes.c_size_t),
    ("symbol", ctypes.c_void_p * 2),
  )


@functools.cache
def _sampler() -> ctypes.CDLL:
  with tempfile.TemporaryDirectory() as folder:
    file = pathlib.Path(folder, "sampler.so")
    compiler.find().compile_c([_SOURCE], file, ["-shared"])
    sampler = ctypes.CDLL(copies.load(file.name, file.read_bytes()))
  sampler.opkit_frame.restype = ctypes.c_void_p
  return sampler


def _place(address: int) -> tuple[str, int]:
  """Returns an op library and an offset in it, or "" for any other address."""
  found = _Place()
  _sampler().dladdr(ctypes.c_void_p(address), ctypes.byref(found))
  file = (found.file or b"").decode(errors="surrogateescape")
  return "" if _NO_OP_LIBRARY.search(file) else file, address - found.base


def stacks(
  work: Callable[[], object], seconds: float
) -> collections.Counter[Stack]:
  """Repeats `work` for at most that CPU time, and counts what is running."""
  sampler, start, cpu_start = _sampler(), time.monotonic(), time.process_time()
  sampler.opkit_start()
  try:
    while (
      sampler.opkit_stack_count() < _ENOUGH
      and time.process_time() < cpu_start + seconds
      and time.monotonic() < start + 4 * seconds  # The op may mostly wait.
    ):
      work()
  finally:
    sampler.opkit_stop()
  found, place = collections.Counter[Stack](), functools.cache(_place)
  for index in range(sampler.opkit_stack_count()):
    # The first two frames are the handler's and the kernel's.
    addresses = (sampler.opkit_frame(index, x) for x in itertools.count(2))
    places = list(map(place, itertools.takewhile(bool, addresses)))
    if library := next((file for file, _ in places if file), ""):
      offsets = tuple(offset for file, offset in places if file == library)
      found[Stack(library, offsets, places[0][0] != library)] += 1
  return found
