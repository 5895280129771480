"""A child's side of the C code in native/, which is absent without a compiler."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")
_process = ctypes.CDLL(None)
_PRESENT = hasattr(_process, "opkit_start")
_shared: Any = None
sees_kernels = False  # Whether `kernel_has_run` works with this TensorFlow.


class Memory(NamedTuple):
  """How guard.c lays out new tensors. As numbers, the bytes are large or NaN."""

  padding: int
  body: int
  at_end: int


FIRST, SECOND = Memory(0x4B, 0x55, 1), Memory(0xCD, 0xFF, 0)


class _Access(ctypes.Structure):
  _fields_ = (
    *((x, ctypes.c_uint64) for x in ("site", "call", "kind", "frame_count")),
    ("frames", ctypes.c_uint64 * 64),
  )

  @property
  def writes(self) -> bool:
    return bool(self.kind & 1)

  @property
  def stack(self) -> tuple[int, ...]:
    return tuple(self.frames[: self.frame_count])


class _Loops(ctypes.Structure):
  """See loops.c."""

  _fields_ = (
    ("mode", ctypes.c_int64),
    *((x, ctypes.c_uint64) for x in ("longest", "is_truncated", "address")),
    *((x, ctypes.c_uint64) for x in ("first_block", "last_block")),
    ("accesses", _Access * 2),
  )


loops = _Loops.in_dll(_process, "opkit_loops") if _PRESENT else _Loops()
ENDS_ONLY = -2


def _size(name: str) -> ctypes.c_size_t:
  """Returns a variable of the C code, or a 0 if that is absent."""
  size = ctypes.c_size_t
  return size.in_dll(_process, f"opkit_{name}") if _PRESENT else size()


def start(shared: Any, largest: int) -> bool:
  """Guards tensors from now on, and refuses larger ones. Returns whether it can."""
  global _shared
  _shared = shared
  if not _PRESENT:
    return False
  _process.opkit_watch(ctypes.byref(shared))
  _size("largest").value = largest
  return bool(_process.opkit_start())


def is_exhausted() -> bool:
  """Whether the guard has nearly used up its address space."""
  return _PRESENT and bool(_process.opkit_is_exhausted())


def lay_out(memory: Memory) -> None:
  """Prepares for a call."""
  if _PRESENT:
    for name, value in memory._asdict().items():
      ctypes.c_int.in_dll(_process, f"opkit_{name}").value = value
    _process.opkit_before_call()
    loops.longest = 0


def overrun() -> int:
  """Returns the size of a tensor that has been written beyond, or 0."""
  if _PRESENT:
    _process.opkit_check()
  found = _size("overrun")
  size, found.value = found.value, 0
  return size


def last_overrun() -> int:
  """Returns the address of the tensor that `overrun` last reported."""
  return _size("overrun_buffer").value


def live_bytes() -> int:
  """Returns the size of all guarded tensors."""
  return _size("live_bytes").value


def watch_kernel(op: str) -> None:
  """Starts to count the runs of an op's kernel."""
  if _PRESENT:
    (ctypes.c_char * 256).in_dll(
      _process, "opkit_watched_op"
    ).value = op.encode()[:255]
    _size("kernel_runs").value = 0


def kernel_has_run() -> bool:
  """Whether the kernel has run since `watch_kernel`."""
  return bool(_size("kernel_runs"))


def first_write(size: int, address_from: Callable[[], int]) -> tuple[int, ...]:
  """Returns the stack that first writes to a buffer, or else that allocates it.

  Args:
    size: The buffer's size in bytes.
    address_from: Makes the buffer, and returns its address.
  """
  if not _PRESENT:
    return ()
  frames = ctypes.POINTER(ctypes.c_uint64)()
  _process.opkit_follow(ctypes.c_size_t(size))
  try:
    address = ctypes.c_void_p(address_from())
    count = _process.opkit_stack_of(address, ctypes.byref(frames))
    return tuple(frames[:count]) if count else ()
  finally:
    _process.opkit_follow(ctypes.c_size_t(0))


def sees_accesses() -> bool:
  """Whether a loaded library reports its accesses to memory."""
  return _PRESENT and bool(ctypes.c_int.in_dll(_process, "opkit_sees_accesses"))


def blocks(first: int, last: int) -> list[int]:
  """Returns some of the basic blocks that were entered."""
  return list(_shared.blocks[first:last])


@contextlib.contextmanager
def running_loops(mode: int) -> Iterator[None]:
  """Splits each ParallelFor's calls by a bit of the index, or runs ENDS_ONLY."""
  before, loops.mode = loops.mode, mode
  try:
    yield
  finally:
    loops.mode = before


@contextlib.contextmanager
def lazy_tensors() -> Iterator[None]:
  """Makes new tensors lazy, as guard.c defines that, and follows the library's ints."""
  ctypes.memset(_shared.ints, 0, ctypes.sizeof(_shared.ints))
  _size("touches").value, _shared.is_lazy = 0, True
  try:
    yield
  finally:
    _shared.is_lazy = False


def touched_fraction(address: int) -> float:
  """Returns how far a lazy tensor has been touched, or -1 for any other."""
  _process.opkit_touched_fraction.restype = ctypes.c_double
  return float(_process.opkit_touched_fraction(ctypes.c_void_p(address)))


def staggered(call: Callable[[], _T]) -> _T:
  """Makes a call, and keeps pausing it inside the library so that threads overlap."""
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
