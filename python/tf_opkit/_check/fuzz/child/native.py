"""A child's side of the C code in native/, which is absent without a compiler."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")
_process = ctypes.CDLL(None)
_PRESENT = hasattr(_process, "opkit_start")
_shared: Any = None


class Memory(NamedTuple):
  """How guard.c lays out new tensors. As numbers, the bytes are large or NaN."""

  padding: int
  body: int
  at_end: int


FIRST, SECOND = Memory(0x4B, 0x55, 1), Memory(0xCD, 0xFF, 0)


def start(shared: Any, largest: int) -> bool:
  """Guards tensors from now on, and refuses larger ones. Returns whether it can."""
  global _shared
  _shared = shared
  if not _PRESENT:
    return False
  _process.opkit_watch(ctypes.byref(shared))
  ctypes.c_size_t.in_dll(_process, "opkit_largest").value = largest
  return bool(_process.opkit_start())


def is_worn() -> bool:
  """Whether the guard will soon have no room."""
  return _PRESENT and bool(_process.opkit_is_worn())


def lay_out(memory: Memory) -> None:
  """Prepares for a call."""
  if _PRESENT:
    for name, value in memory._asdict().items():
      ctypes.c_int.in_dll(_process, f"opkit_{name}").value = value
    _process.opkit_before_call()


def overrun() -> int:
  """Returns the size of a tensor that has been written beyond, or 0."""
  if not _PRESENT:
    return 0
  _process.opkit_check()
  found = ctypes.c_size_t.in_dll(_process, "opkit_overrun")
  size, found.value = found.value, 0
  return size


def staggered(call: Callable[[], _T]) -> _T:
  """Makes a call, which pauses again and again inside the library."""
  if not _PRESENT:
    return call()
  _process.opkit_stagger()
  try:
    return call()
  finally:
    _process.opkit_stop_staggering()


@contextlib.contextmanager
def blaming(part: str) -> Iterator[None]:
  """Names the part of the op that is at fault if the process ends meanwhile."""
  before, _shared.part = _shared.part, part.encode()
  try:
    yield
  finally:
    _shared.part = before
