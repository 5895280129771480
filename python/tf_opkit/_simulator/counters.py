"""Counts what makes GPU kernels slow, as the simulated GPU runs them."""

import contextlib
import ctypes
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping

from tf_opkit._toolchain import simulated

# The most warps that a multiprocessor of compute capability 8.0 holds.
MAX_WARPS = 64


@dataclasses.dataclass(frozen=True)
class Line:
  """The counts of a source line. A request is one instruction of one warp.

  Attributes:
    instructions: The PTX instructions that warps ran.
    active_lanes: The lanes that ran them. Ideally, that is `live_lanes`, which counts
      every lane that had not exited.
    divergent_branches: The conditional `branches` at which a warp's lanes parted.
    load_sectors: The 32-byte sectors of global memory that the loads touched.
    ideal_load_sectors: The fewest sectors that could hold each request's bytes.
    bank_conflicts: The extra passes that the requests to shared memory took.
    local_requests: The loads and stores of arrays on the stack.
    constant_addresses: The distinct addresses in each request to constant memory, which
      serves one at a time.
    atomic_conflicts: The extra passes that atomics took, as lanes shared an address.
    busiest_address: The most atomics on one address of global memory.
  """

  instructions: int
  active_lanes: int
  live_lanes: int
  branches: int
  divergent_branches: int
  load_requests: int
  load_sectors: int
  ideal_load_sectors: int
  store_requests: int
  store_sectors: int
  ideal_store_sectors: int
  shared_requests: int
  bank_conflicts: int
  local_requests: int
  constant_requests: int
  constant_addresses: int
  atomic_requests: int
  atomic_lanes: int
  atomic_conflicts: int
  busiest_address: int


@dataclasses.dataclass(frozen=True)
class Launch:
  """One launch. Its registers, spills, stack and static shared memory are from ptxas.

  Attributes:
    place: The file and line that launched it, or "".
    resident_warps: How many of its warps a multiprocessor holds at once.
    lines: By file and line. Code from a library's header counts for the user's line.
  """

  kernel: str
  place: str
  grid: tuple[int, int, int]
  block: tuple[int, int, int]
  registers: int
  spill_store_bytes: int
  spill_load_bytes: int
  stack_bytes: int
  static_shared_bytes: int
  dynamic_shared_bytes: int
  resident_warps: int
  lines: Mapping[str, Line]


def parse(text: bytes) -> list[Launch]:
  """Returns the launches in what runtime/counters.cc writes."""
  launches = []
  for row in text.splitlines():
    fields = json.loads(os.fsdecode(row))
    fields["lines"] = {at: Line(**x) for at, x in fields["lines"].items()}
    fields |= {name: tuple(fields[name]) for name in ("grid", "block")}
    launches.append(Launch(**fields))
  return launches


@contextlib.contextmanager
def collect() -> Iterator[list[Launch]]:
  """Yields a list, which gets every launch in the block when the block ends."""
  if not simulated.is_on():
    raise RuntimeError("Counting needs the simulated GPU. Call simulate_gpu().")
  process = ctypes.CDLL(None)
  process.opkit_take_counters.restype = ctypes.c_char_p
  if not process.opkit_start_counters():
    raise RuntimeError("Launches are already being counted.")
  launches: list[Launch] = []
  try:
    yield launches
  finally:
    launches += parse(process.opkit_take_counters())
