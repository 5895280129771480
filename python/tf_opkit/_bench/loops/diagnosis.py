"""Judges the loops in which a profile finds an op's time."""

import collections
import functools
import os
import pathlib
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tf_opkit._bench.loops import advice, profile
from tf_opkit._bench.loops.library import Frames, Library
from tf_opkit._bench.loops.machine_code import Instruction, Loop
from tf_opkit._bench.loops.remarks import Remark
from tf_opkit._bench.report import SlowLoop
from tf_opkit._binary import symbolizer
from tf_opkit._errors import OpLibraryError

_LEAST_SHARE, _LEAST_STACKS = 0.15, 6
_IN_OUR_LOOP = re.compile(r"5opkit8internal\d+RangeOf")
_WAITING = re.compile(r"5opkit8internal9ShareLoop")
_NOT_SLOW = re.compile(r"(__)?mem(cpy|move|set)|sched_yield")

_Finding = tuple[
  str, int, str, str, str
]  # The fields of a SlowLoop, but its share.


def _users_line(frames: Frames) -> symbolizer.Line | None:
  own = (x for _, x in frames if x[1] and not symbolizer.is_others_file(x[0]))
  return next(own, None)


def _about(remarks: Sequence[Remark], loop: Iterable[Frames]) -> list[Remark]:
  """Returns those of a function's remarks that may be about one of its loops."""
  lines = {line for frames in loop for _, line in frames}
  own = {x for x in lines if not symbolizer.is_others_file(x[0])}
  for some in own, lines:
    places = {(os.path.basename(file), line) for file, line in some}
    if found := [x for x in remarks if x[:2] in places]:
      return found
  # GCC may name the line of an inlined function that left no instruction.
  return [
    x for x in remarks if x.file.endswith(".h") and "not vectorized" in x.text
  ]


def _causes(
  library: Library, loop: Loop, frames: Mapping[int, Frames], is_serial: bool
) -> Iterator[tuple[Instruction | None, str, str]]:
  """Yields what keeps a loop scalar: any instruction at fault, a cause and a text."""
  is_scalar = loop.is_innermost and loop.is_scalar
  if is_scalar and (step := loop.atomic):
    yield step, "atomic", advice.ATOMIC
    return
  calls = [x for x in (loop.body if is_scalar else loop.path[:1]) if x.callee]
  for step in calls:
    # Outside ParallelFor, opkit::Exp and the like call fma.
    is_ours = is_serial and step.callee in ("fma", "fmaf")
    is_math = (found := advice.for_call(step.callee))[0] == "math"
    if not is_ours and (is_math or loop.is_innermost):
      yield step, *found
  if is_scalar and (step := loop.reduction):
    yield step, "reduction", advice.for_reduction(step.name)
  elif is_scalar and not calls:
    said = _about(library.remarks(loop.path[0].address), frames.values())
    yield None, "scalar", advice.for_remarks(said)


def _findings(
  library: Library, loop: Loop, callers: Sequence[int]
) -> Iterator[_Finding]:
  """Judges a loop. `callers` are the return addresses further up its stack."""
  address = loop.path[0].address
  frames = library.frames(x.address for x in loop.body)
  symbols = list(map(library.symbol, [address, *callers]))
  is_serial = all(symbols) and not (
    loop.uses_avx or any(map(_IN_OUR_LOOP.search, symbols))
  )
  causes = list(_causes(library, loop, frames, is_serial))
  if is_serial:
    causes.append((None, "serial", advice.for_serial(library.is_classic)))
  lines = collections.Counter(filter(None, map(_users_line, frames.values())))
  usual = max(lines, key=lines.__getitem__, default=None)
  for step, cause, text in causes:
    if line := (step and _users_line(frames[step.address])) or usual:
      yield symbolizer.shortened(line[0]), line[1], "", cause, text
    else:
      function = "".join(name for name, _ in frames[address][-1:])
      yield library.name, 0, symbolizer.plain(function), cause, text


def _hot_loops(
  stacks: collections.Counter[profile.Stack], library: Callable[[str], Library]
) -> Iterator[tuple[Library, Loop, Sequence[int], int]]:
  """Yields each loop with its library, its callers and its number of stacks."""
  counts = collections.Counter[object]()
  first: dict[object, tuple[Library, Loop, Sequence[int]]] = {}
  for (path, offsets, is_calling), count in stacks.most_common():
    for depth, offset in enumerate(offsets):
      if loop := library(path).code.loop_at(offset, is_calling or depth > 0):
        if not _NOT_SLOW.match(callee := loop.path[0].callee):
          counts[key := (path, loop.body[0], callee)] += count
          first.setdefault(key, (library(path), loop, offsets[depth + 1 :]))
        break
  for each, found in first.items():
    yield *found, counts[each]


def slow_loops(
  works: Sequence[Callable[[], object]],
  seconds: float,
  leave_out: Callable[[str], None],
) -> list[SlowLoop]:
  """Profiles each work, such as a forward and a backward pass, in about `seconds`."""
  shares: dict[_Finding, float] = {}
  with tempfile.TemporaryDirectory() as folder:

    @functools.cache
    def library(path: str) -> Library:
      scratch = pathlib.Path(tempfile.mkdtemp(dir=folder), "again.so")
      return Library(path, scratch, seconds, leave_out)

    try:
      if not shutil.which("objdump"):
        raise OpLibraryError("Install binutils.")
      for work in works:
        stacks, counts = (
          profile.stacks(work, seconds / 8),
          collections.Counter[_Finding](),
        )
        # On a busy machine, a thread spends much of its time waiting for the others.
        for stack in list(stacks):
          path, offsets, _ = stack
          if offsets and _WAITING.search(library(path).symbol(offsets[0])):
            del stacks[stack]
        least = max(_LEAST_SHARE * stacks.total(), _LEAST_STACKS)
        for owner, loop, callers, count in _hot_loops(stacks, library):
          for finding in (
            set(_findings(owner, loop, callers)) if count * 5 >= least else ()
          ):
            counts[finding] += count
        for finding, count in counts.items():
          if count >= least:
            shares.setdefault(finding, count / stacks.total())
    except OpLibraryError as error:
      leave_out(f"The search for slow loops. {error}")
  return sorted(
    (SlowLoop(*x, share) for x, share in shares.items()),
    key=lambda x: (-x.share, x.cause == "serial", x.line),
  )
