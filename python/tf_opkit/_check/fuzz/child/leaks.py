"""Finds what grows with each call of an op. A cache that fills once does not."""

import contextlib
import ctypes
import gc
import os
import pathlib
import resource
import time
from collections.abc import Callable

from tf_opkit._check.fuzz.child import devices, invoke, native
from tf_opkit._check.fuzz.child.outcomes import Defect, Outcome
from tf_opkit._check.fuzz.inputs import calls

# The calls in each round. A gauge is dropped once it stops growing.
_ROUNDS = (16, 16, 64, 256, 1024, 1024, 512)
_SECONDS = 3
_SURE_COUNT = 100  # This many more threads or open files cannot be a cache.
_SURE_BYTES = 200 * 10**6

_process = ctypes.CDLL(None)


class _Heap(ctypes.Structure):
  """glibc's mallinfo2."""

  _fields_ = (("counts", ctypes.c_size_t * 10),)


def _heap_bytes() -> int:
  if count := getattr(
    _process, "__sanitizer_get_current_allocated_bytes", None
  ):
    count.restype = ctypes.c_size_t
    return int(count())
  if not (info := getattr(_process, "mallinfo2", None)):
    return 0
  info.restype = _Heap
  counts = info().counts
  return int(counts[4] + counts[7])  # Those that it mapped, and those in use.


def _gpu_bytes() -> int:
  free, total = ctypes.c_size_t(), ctypes.c_size_t()
  if ask := getattr(_process, "opkit_cudaMemGetInfo", None):
    ask(ctypes.byref(free), ctypes.byref(total))
  return total.value - free.value


def _mapped_bytes() -> int:
  pages = pathlib.Path("/proc/self/statm").read_bytes().split()[0]
  return int(pages) * resource.getpagesize()


def _gauges(
  is_refused: bool,
) -> dict[str, tuple[Callable[[], int], float, int]]:
  """Returns each gauge's reader, least leak per call, and total that proves a leak."""
  found = {
    "threads": (lambda: len(os.listdir("/proc/self/task")), 0.5, _SURE_COUNT),
    "open files": (lambda: len(os.listdir("/proc/self/fd")), 0.5, _SURE_COUNT),
    "files": (
      lambda: sum(1 for _ in pathlib.Path().rglob("*")),
      0.5,
      10 * _SURE_COUNT,
    ),
    "bytes of tensors": (native.live_bytes, 0.5, _SURE_BYTES),
  }
  if devices.is_gpu():  # The simulator itself remembers what was freed.
    return found | {
      "bytes of the GPU's memory": (_gpu_bytes, 0.5, _SURE_BYTES // 20)
    }
  # TensorFlow itself loses most of a kilobyte with each error.
  found["bytes of the heap"] = (
    _heap_bytes,
    4000 if is_refused else 8,
    _SURE_BYTES,
  )
  if not hasattr(_process, "__asan_init"):  # It holds back what is freed.
    found["bytes of mapped memory"] = _mapped_bytes, 2000, _SURE_BYTES
  return found


def run(op: str, arguments: calls.Arguments) -> Outcome:
  """Repeats a call, which the op may accept or refuse."""
  native.lay_out(native.FIRST)
  with contextlib.suppress(*invoke.REFUSALS):
    arguments = invoke.inputs(op, arguments, invoke.fresh_tensor)

  def is_refused() -> bool:
    try:
      invoke.outputs(op, arguments, invoke.fresh_tensor)
    except invoke.REFUSALS:
      return True
    return False

  was_refused = is_refused()
  gc.collect()
  gauges, deadline = _gauges(was_refused), time.monotonic() + _SECONDS
  first = last = {name: read() for name, (read, _, _) in gauges.items()}
  rates: dict[str, float] = {}
  for count in _ROUNDS:
    for _ in range(count):
      # It has state, or is too slow to tell from a cache.
      if is_refused() != was_refused or time.monotonic() > deadline:
        return Outcome()
    gc.collect()  # An error's traceback is a cycle.
    now = {name: gauges[name][0]() for name in last}
    rates = {name: (now[name] - last[name]) / count for name in now}
    last = {name: now[name] for name in now if rates[name] >= gauges[name][1]}
    if not last or any(last[x] - first[x] > gauges[x][2] for x in last):
      break
  if not last:
    return Outcome()
  name = next(iter(last))
  which = "call that it refuses" if was_refused else "call"
  message = f"It leaks {name}: about {rates[name]:,.0f} with each {which}."
  return Outcome(defect=Defect("leak", message))
