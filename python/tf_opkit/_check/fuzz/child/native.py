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
