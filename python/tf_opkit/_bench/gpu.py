"""Says what slows GPU kernels down, from the simulated GPU's counts."""

import collections
import dataclasses
import math
import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from tf_opkit._simulator import counters

_LANES = 32
# With more registers, a multiprocessor holds fewer than MAX_WARPS.
_IDEAL_REGISTERS = 32
_MULTIPROCESSORS = 8  # As many as the simulated GPU tells an op that it has.
_LOW_OCCUPANCY = 0.3
_LONG_WARP = 2000  # Instructions. A shorter kernel costs little but its launch.
# A line is slow if it takes this many times the ideal number of passes, and wastes this
# share of its kernel's passes. A warp that starts between two sectors takes 1.25 times.
_BAD_RATIO, _BAD_SHARE = 1.5, 0.1
_BAD_IDLE_SHARE = (
  0.35  # Of lanes. A sound reduction's last steps stay below it.
)
_MOST_ROWS = 12

_ADVICE = {
  "spills": "Registers spill to memory. Keep fewer values alive, or loosen "
  "__launch_bounds__ or -maxrregcount.",
  "occupancy": "Few warps fit on a multiprocessor, so they hide little latency. Use "
  "fewer registers, less shared memory, or blocks of 128 to 512 threads.",
  "partial-warp": "A block does not fill its warps. Give it a multiple of 32 threads.",
  "small-grid": "Most multiprocessors have no block. Share the work among more blocks.",
  "uncoalesced": "A warp's lanes are far apart in global memory. Have adjacent threads "
  "use adjacent elements.",
  "bank-conflict": "Lanes use different words of one bank of shared memory. Pad each "
  "row by one element, or have adjacent threads use adjacent words.",
  "divergence": "A warp runs each side of a branch in turn. Have adjacent threads take "
  "the same side, and loop equally often.",
  "contended-atomic": "Atomics on one address take turns. Sum within the warp or the "
  "block first.",
  "local-memory": "An array with a computed index is in memory, not in registers. "
  "Unroll its loops, or use shared memory.",
  "constant-memory": "Constant memory serves one address at a time. Put a table that "
  "lanes index differently in global or shared memory.",
}


@dataclasses.dataclass(frozen=True)
class Measure:
  """One figure of a kernel or of a source line.

  Attributes:
    name: What is counted.
    found: Its value.
    ideal: The best value that it could have.
    slowdown: The kind of slow-down, if the figure is bad enough to matter, or "".
    place: The file and line, or "" for the whole kernel.
    wasted: The line's sectors, passes or instructions beyond the ideal, in the launch.
  """

  name: str
  found: float
  ideal: float
  slowdown: str = ""
  place: str = ""
  wasted: int = 0


@dataclasses.dataclass(frozen=True)
class Kernel:
  """The largest of the launches that one line made of a kernel.

  Attributes:
    place: The file and line that launched it, or "".
    launches: How many that line made.
    measures: Those of the whole kernel.
    lines: Those of its source lines, the worst first.
  """

  name: str
  place: str
  launches: int
  grid: tuple[int, int, int]
  block: tuple[int, int, int]
  measures: list[Measure]
  lines: list[Measure]

  @property
  def slowdowns(self) -> list[Measure]:
    """The measures that are bad enough to matter."""
    return [x for x in (*self.lines, *self.measures) if x.slowdown]


@dataclasses.dataclass(frozen=True)
class Counts:
  """The kernels that a call and its gradient launch on the simulated GPU.

  Attributes:
    inputs: Their types and shapes.
  """

  inputs: str
  kernels: list[Kernel]

  def __str__(self) -> str:
    title = (
      f"Counts from the simulated GPU, which has no times, on {self.inputs}"
    )
    return f"{title}\n{text(self.kernels)}"


def _instructions(launch: counters.Launch) -> int:
  return sum(line.instructions for line in launch.lines.values())


def _warps(launch: counters.Launch) -> int:
  return math.prod(launch.grid) * math.ceil(math.prod(launch.block) / _LANES)


def _of_kernel(launch: counters.Launch) -> Iterator[Measure]:
  blocks, warps = math.prod(launch.grid), _warps(launch)
  spills = launch.spill_store_bytes + launch.spill_load_bytes
  occupancy = launch.resident_warps / counters.MAX_WARPS
  lanes = blocks * math.prod(launch.block) / warps
  is_long = _instructions(launch) > _LONG_WARP * warps
  yield Measure("registers", launch.registers, _IDEAL_REGISTERS)
  yield Measure("spilled bytes", spills, 0, "spills" * bool(spills))
  # A launch of a few warps would gain nothing from room for more.
  is_low = occupancy < _LOW_OCCUPANCY and warps > launch.resident_warps
  yield Measure("occupancy in %", 100 * occupancy, 100, "occupancy" * is_low)
  is_partial = lanes * _BAD_RATIO < _LANES and (is_long or warps > 1)
  yield Measure("threads per warp", lanes, _LANES, "partial-warp" * is_partial)
  busy = min(blocks, _MULTIPROCESSORS)
  is_small = is_long and busy * _BAD_RATIO < _MULTIPROCESSORS
  yield Measure(
    "busy multiprocessors", busy, _MULTIPROCESSORS, "small-grid" * is_small
  )


def _passes(
  line: counters.Line, launch: counters.Launch
) -> Iterator[tuple[str, str, int, int, int]]:
  """Yields each use of memory: its name and kind, requests, passes and ideal passes."""
  loads = line.load_requests, line.load_sectors, line.ideal_load_sectors
  yield "sectors per load", "uncoalesced", *loads
  stores = line.store_requests, line.store_sectors, line.ideal_store_sectors
  yield "sectors per store", "uncoalesced", *stores
  for name, kind, requests, extra in [
    (
      "shared access",
      "bank-conflict",
      line.shared_requests,
      line.bank_conflicts,
    ),
    ("atomic", "contended-atomic", line.atomic_requests, line.atomic_conflicts),
  ]:
    yield f"passes per {name}", kind, requests, requests + extra, requests
  constant = line.constant_requests, line.constant_addresses
  yield "addresses per constant load", "constant-memory", *constant, constant[0]
  # Without a stack, ptxas has moved the arrays into registers.
  if line.local_requests and launch.stack_bytes:
    yield "accesses to local memory", "local-memory", 1, line.local_requests, 0
  if busiest := line.busiest_address:
    once_a_warp = min(busiest, _warps(launch))
    yield "atomics on one address", "contended-atomic", 1, busiest, once_a_warp


def _of_memory(launch: counters.Launch) -> Iterator[Measure]:
  uses = [
    (place, *use)
    for place, line in launch.lines.items()
    for use in _passes(line, launch)
  ]
  total = sum(passes for *_, passes, _ in uses)
  for place, name, kind, requests, passes, ideal in uses:
    if requests:
      wasted = passes - ideal
      is_slow = passes >= _BAD_RATIO * ideal and wasted >= _BAD_SHARE * total
      found = passes / requests, ideal / requests
      yield Measure(name, *found, kind * is_slow, place, wasted)


def _of_branches(launch: counters.Launch) -> Iterator[Measure]:
  """Charges the lanes that idle in the kernel to the branches at which lanes part."""
  lines = launch.lines.values()
  live = sum(line.live_lanes for line in lines)
  idle = live - sum(line.active_lanes for line in lines)
  divergent = sum(line.divergent_branches for line in lines)
  # In so small a launch, one warp at the end of the data would decide it.
  matters = idle >= _BAD_IDLE_SHARE * live and divergent > 1
  for place, line in launch.lines.items():
    if line.divergent_branches:
      share = line.divergent_branches / divergent
      yield Measure(
        "divergent branches in %",
        100 * line.divergent_branches / line.branches,
        0,
        "divergence" * (matters and share >= _BAD_SHARE),
        place,
        round(share * idle / _LANES),
      )


def kernels(launches: Iterable[counters.Launch]) -> list[Kernel]:
  """Returns a report on each kernel, in the order of their first launches."""
  alike = collections.defaultdict(list)
  for launch in launches:
    # The instances of a template share a name, and differ in what their lines do.
    does = frozenset(
      (place, *map(bool, dataclasses.astuple(line)))
      for place, line in launch.lines.items()
    )
    alike[launch.kernel, launch.place, does].append(launch)
  found = []
  for (name, place, _), group in alike.items():
    launch = max(group, key=_instructions)
    lines = [*_of_memory(launch), *_of_branches(launch)]
    lines.sort(key=lambda x: (not x.slowdown, -x.wasted))
    whole = list(_of_kernel(launch))
    found.append(
      Kernel(name, place, len(group), launch.grid, launch.block, whole, lines)
    )
  return found


def _number(value: float) -> str:
  return f"{value:.1f}".removesuffix(".0")


def _size(dimensions: Sequence[int]) -> str:
  return (
    " x ".join(map(str, dimensions)).removesuffix(" x 1").removesuffix(" x 1")
  )


def _table(kernel: Kernel) -> Iterator[str]:
  shown = kernel.lines[: max(_MOST_ROWS, len(kernel.slowdowns))]
  rows = [("", "", "found", "ideal", "")] + [
    (
      os.path.basename(x.place),
      x.name,
      _number(x.found),
      _number(x.ideal),
      f"[{x.slowdown}]" if x.slowdown else "",
    )
    for x in (*shown, *kernel.measures)
  ]
  a, b, c, d, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
  for place, name, found, ideal, kind in rows:
    row = f"  {place:{a}}  {name:{b}}  {found:>{c}}  {ideal:>{d}}  {kind}"
    yield row.rstrip()
  if left := len(kernel.lines) - len(shown):
    yield f"  --json has {left} more, which waste less."


def text(found: Sequence[Kernel]) -> str:
  """Returns a table for each kernel, and advice on each kind of slow-down."""
  lines = []
  for kernel in found:
    place = f" at {os.path.basename(kernel.place)}" * bool(kernel.place)
    count = f", the largest of {kernel.launches}" * (kernel.launches > 1)
    sizes = f"<<<{_size(kernel.grid)}, {_size(kernel.block)}>>>"
    lines += [f"{kernel.name}{sizes}{place}{count}", *_table(kernel)]
  kinds = dict.fromkeys(x.slowdown for each in found for x in each.slowdowns)
  for kind in kinds:
    advice = f"[{kind}] {_ADVICE[kind]}"
    lines += textwrap.wrap(advice, 100, subsequent_indent="  ")
  if not kinds:
    lines.append(
      "No slow-down was found." if found else "No kernel was launched."
    )
  return "\n".join(lines)
