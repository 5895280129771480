"""Judges the loops in which a profile finds an op's time."""

import collections
import functools
import os
import pathlib
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence

from tf_opkit._bench.loops import advice, profile
from tf_opkit._bench.loops.library import Frames, Library
from tf_opkit._bench.loops.machine_code import Instruction, Loop
from tf_opkit._bench.loops.remarks import Remark
from tf_opkit._bench.report import SlowLoop
from tf_opkit._binary import symbolizer
from tf_opkit._errors import OpLibraryError

_LEAST_SHARE, _LEAST_STACKS = 0.15, 6
_IN_OUR_LOOP = re.compile(r"5opkit8internal\d+RangeOf")
_COPIES = re.compile(r"(__)?mem(cpy|move|set)")

_Finding = tuple[str, int, str, str, str]  # The fields of a SlowLoop, but its share.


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
  return [x for x in remarks if x.file.endswith(".h") and "not vectorized" in x.text]


def _findings(library: Library, loop: Loop, callers: Sequence[int]) -> Iterator[_Finding]:
  """Judges a loop. `callers` are return addresses further up its stack."""
  calls = [x for x in loop if x.callee and not _COPIES.match(x.callee)]
  everything = library.frames(x.address for x in loop)
  symbols = list(map(library.symbol, [loop[0].address, *callers]))
  is_serial = all(symbols) and not (loop.uses_avx or any(map(_IN_OUR_LOOP.search, symbols)))
  own = list(filter(None, map(_users_line, everything.values())))
  usual = collections.Counter(own).most_common(1)[0][0] if own else None

  def at(step: Instruction | None, cause: str, text: str) -> _Finding:
    frame = (step and _users_line(everything[step.address])) or usual
    if not frame:
      outermost = everything[loop[0].address][-1:] or [("", None)]
      return library.name, 0, symbolizer.plain(outermost[0][0]), cause, text
    return symbolizer.shortened(frame[0]), frame[1], "", cause, text

  found = []
  if step := loop.atomic:
    found.append(at(step, "atomic", advice.ATOMIC))
  elif loop.is_scalar or loop[0] in calls:
    found += [
      at(x, *advice.for_call(x.callee))
      for x in calls
      # Outside ParallelFor, opkit::Exp and the like call this.
      if not (is_serial and x.callee in ("fma", "fmaf"))
    ]
    if step := loop.reduction:
      found.append(at(step, "reduction", advice.for_reduction(step.name)))
    if not (found or calls):
      said = _about(library.remarks(loop[0].address), everything.values())
      found.append(at(None, "scalar", advice.for_remarks(said)))
  yield from found
  if is_serial:
    yield at(None, "serial", advice.for_serial(library.is_classic))


def _hot_loops(
  stacks: collections.Counter[profile.Stack], library: Callable[[str], Library]
) -> Iterator[tuple[Library, Loop, Sequence[int], int]]:
  """Yields each loop with its library, its callers and its number of stacks."""
  counts, first = collections.Counter[object](), {}
  for (path, offsets, is_calling), count in stacks.most_common():
    for depth, offset in enumerate(offsets):
      if loop := library(path).code.around(offset, is_calling or depth > 0):
        if not _COPIES.match(loop[0].callee):
          counts[key := (path, frozenset(loop), bool(loop[0].callee))] += count
          first.setdefault(key, (library(path), loop, offsets[depth + 1 :]))
        break
  for key, found in first.items():
    yield *found, counts[key]


def slow_loops(
  works: Sequence[Callable[[], object]], seconds: float, leave_out: Callable[[str], None]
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
        stacks, counts = profile.stacks(work, seconds / 8), collections.Counter[_Finding]()
        least = max(_LEAST_SHARE * stacks.total(), _LEAST_STACKS)
        for *where, count in _hot_loops(stacks, library):
          for finding in set(_findings(*where)) if count * 5 >= least else ():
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
