"""Looks for calls that take an op somewhere new.

New is a block that an instrumented library enters, a comparison that comes out equal
more often, or a refusal in other words. Such a call is kept. It is then changed so as
to solve what stopped it, and later at random.
"""

import collections
import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable, Generator, Iterator, Sequence

import numpy as np

from tf_opkit import _text
from tf_opkit._check.fuzz.inputs import (
  calls,
  generate,
  knobs,
  mutate,
  signature,
  solve,
)

_MOST_MENDS, _TRIES_FOR_A_MEND = 5, 40
_WILD = 1000  # No size that the search tries has to do with such a number.
_TURN = 150  # Of attempts to solve one call.
_BLOCKS_FOR_AN_EQUALITY = 6
_MOST_KEPT, _MOST_ATTEMPTS, _MOST_WORDINGS = 600, 500, 6


@dataclasses.dataclass
class Step:
  """A call, and what it did.

  Attributes:
    complaint: The refusal, or the message of the crash, or None.
    blocks: Those that it entered.
    own_blocks: Those less the constructor's, which say nothing of how far it came.
    compared: What it compared.
    has_run: Whether it got as far as the kernel's Compute().
    attempts: How many of its solutions have been tried.
    depth: How many kept calls led to it.
    wording: What stands for its complaint.
    leads_to: The wordings that changes of it have met.
  """

  arguments: calls.Arguments
  complaint: str | None
  blocks: Sequence[int]
  own_blocks: Sequence[int]
  compared: Sequence[solve.Comparison]
  is_refusal: bool
  has_run: bool
  attempts: int = 0
  depth: int = 0
  wording: str = ""
  leads_to: set[str] = dataclasses.field(default_factory=set)

  @functools.cached_property
  def empties(self) -> int:
    """How many inputs are empty."""
    return sum(not array.size for array in calls.arrays(self.arguments))

  @functools.cached_property
  def reach(self) -> int:
    """How far it came. One error may take a few more blocks to make than another."""
    passed = {x.site for x in self.compared if x.left == x.right != 0}
    return len(self.own_blocks) + _BLOCKS_FOR_AN_EQUALITY * len(passed)

  @functools.cached_property
  def oddness(self) -> int:
    """Less is plainer, and a better start for solving the next condition."""
    values = (
      x for value in self.arguments.values() for x in calls.items(value)
    )
    numbers = [np.asarray(x) for x in values if isinstance(x, int | np.ndarray)]
    is_wild = any(
      x.dtype.kind == "i" and x.size and not 0 <= x.min() <= x.max() < _WILD
      for x in numbers
    )
    return 2 * self.empties + is_wild

  def kind(self) -> str:
    """Returns the complaint, less what it repeats of the call."""
    text = self.complaint or ""
    for string in knobs.texts(self.arguments):
      if len(string.value) > 1:
        text = text.replace(_text.decode(string.value), "")
    return re.sub(r"\[[^]]*\]|'[^']*'|\"[^\"]*\"|[^A-Za-z]", "", text)[:80]


class Search:
  """The search of one op. The same seed and answers give the same calls.

  Attributes:
    stale: How many calls have brought nothing new, since the last that did.
    is_through: Whether a call with no empty input has got past every refusal.
    insists: Whether it needs the answer to its last call, even if that is not new.
  """

  def __init__(
    self,
    op: signature.Signature,
    maker: generate.Generator,
    words: Sequence[bytes],
  ) -> None:
    self._op, self._pick = op, maker.pick
    self._mutator = mutate.Mutator(op, maker, words)
    self._maker, self.stale = maker, 0
    self.is_through = self.insists = False
    self._plainest: dict[object, int] = {}  # The least oddness of each mark.
    self._wordings: dict[str, set[str]] = collections.defaultdict(set)
    self._by_chance: collections.Counter[str] = collections.Counter()
    self._refusals: dict[str, Step] = {}  # The kernel's first of each kind.
    self._kept: list[Step] = []
    self._unsolved: list[tuple[Step, Iterator[knobs.Changed]]] = []
    self._parent: Step | None = None
    self._last: Step | None = None

  def observe(self, step: Step) -> bool:
    """Learns from a call, and returns whether it did something new."""
    sizes = [array.size for array in calls.arrays(step.arguments)]
    kind = step.kind()
    if step.is_refusal and step.has_run:
      self._refusals.setdefault(kind, step)
    # Its numbers may be the call's own, or may tell two checks apart.
    wordings = self._wordings[kind]
    if step.complaint in wordings or len(wordings) < _MOST_WORDINGS:
      wordings.add(kind := step.complaint or "")
    equal = collections.Counter(
      x.site for x in step.compared if x.left == x.right
    )
    marks = {*step.blocks, *equal.items(), (kind, any(sizes))}
    # What odd inputs reach is still to be reached with plain ones.
    new = {x for x in marks if step.oddness < self._plainest.get(x, math.inf)}
    self._last = step
    self.is_through |= not step.empties and step.has_run and not step.is_refusal
    if self._parent:
      self._parent.leads_to.add(kind)
      step.depth = self._parent.depth + 1
    else:
      self._by_chance[kind] += 1
    step.wording = kind
    if not new or len(self._kept) >= _MOST_KEPT:
      self.stale += 1
      return False
    self._plainest |= dict.fromkeys(new, step.oddness)
    self.stale = 0
    self._kept.append(step)
    self._unsolved.append((step, self._solutions(step)))
    self._sort_unsolved()
    return True

  def furthest_refusal(self, lines: Callable[[set[int]], int]) -> str:
    """Returns the kernel's own after most `lines`, or else that chance meets least."""
    best = max(
      (step for step in self._kept if step.is_refusal),
      key=lambda step: (
        step.has_run,
        lines(set(step.own_blocks)),
        -self._by_chance[step.wording],
        len(step.leads_to),
      ),
      default=None,
    )
    return (best and best.complaint) or ""

  def candidates(self) -> Iterator[calls.Arguments]:
    """Yields calls without end. Each that is made must be given to `observe`."""
    self.insists = False
    while True:
      if self._unsolved and self._pick([0, 1, 1, 1]):
        self._parent, solutions = self._unsolved[-1]
        if solution := next(solutions, None):
          self._parent.attempts += 1
          if not self._parent.attempts % _TURN:
            self._sort_unsolved()
          yield solution
        else:
          self._unsolved.pop()
      elif (
        self._kept
        and self._kept[-1].blocks
        and not self.is_through
        and self._pick([0, 0, 0, 1])
      ):
        yield from self._push_through()
      elif not self._kept or not self._pick(range(12)):
        self._parent = None
        yield self._maker.irregular(self._pick(self._maker.typings))
      else:
        yield from self._wander()

  def _sort_unsolved(self) -> None:
    """Puts the next last. Each call has a turn before any has another."""
    self._unsolved.sort(
      key=lambda item: (-(item[0].attempts // _TURN), self._promise(item[0]))
    )

  def _promise(self, step: Step) -> tuple[int, ...]:
    return (
      step.has_run,
      not step.empties,
      step.reach,
      -step.oddness,
      step.depth,
    )

  def _decisive(self, step: Step) -> list[solve.Comparison]:
    """Returns its comparisons, with those last that may have refused it.

    The very last ones come from the code that makes an error. So it prefers those
    that no earlier refusal has made, and that are not of the message's length.
    """
    if not step.is_refusal:
      return list(step.compared)
    kind, length = step.kind(), len(step.complaint or "")
    earlier = {
      x.site
      for other, first in self._refusals.items()
      if other != kind and first.reach < step.reach
      for x in first.compared
    }
    return sorted(
      step.compared,
      key=lambda x: x.site not in earlier and length not in (x.left, x.right),
    )

  def _solutions(self, step: Step) -> Iterator[knobs.Changed]:
    ways = [
      solve.for_comparisons(self._op, step.arguments, self._decisive(step))
    ]
    if step.complaint:
      ways.append(solve.for_refusal(self._op, step.arguments, step.complaint))
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*ways))
    yield from itertools.islice(filter(None, in_turns), _MOST_ATTEMPTS)

  def _way_to(self, step: Step) -> float:
    if not step.has_run:
      return 0
    return step.reach if step.is_refusal else math.inf

  def _push_through(self) -> Iterator[calls.Arguments]:
    """Changes what stops a far call, and mends each condition that this breaks."""
    rivals = [self._pick(self._kept) for _ in range(self._pick([4, 16]))]
    self._parent = step = max(
      rivals, key=lambda x: (self._way_to(x), -x.oddness)
    )
    if step.is_refusal and (not step.empties or self._pick([0, 1])):
      changes = list(itertools.islice(self._solutions(step), _TRIES_FOR_A_MEND))
    else:  # Something is empty.
      zeros = (
        x for x in knobs.integers(self._op, step.arguments) if not x.value
      )
      changes = [knob.turn(self._pick([1, 2])) for knob in zeros]
    # The first may set it back. Each later one must bring it further.
    changes, least = changes and [self._pick(changes)], -1.0
    for _ in range(_MOST_MENDS):
      self.insists = True
      reached = yield from self._first_beyond(changes, least)
      self.insists = False
      if not (reached and reached.is_refusal):
        return
      least = self._way_to(reached)
      changes = list(
        itertools.islice(self._solutions(reached), _TRIES_FOR_A_MEND)
      )

  def _first_beyond(
    self, changes: Sequence[knobs.Changed], least: float
  ) -> Generator[calls.Arguments, None, Step | None]:
    for change in filter(None, changes):
      yield change
      if self._last and self._way_to(self._last) > least:
        return self._last
    return None

  def _wander(self) -> Iterator[calls.Arguments]:
    rivals = [self._pick(self._kept) for _ in range(self._pick([1, 3, 8]))]
    self._parent = step = max(rivals, key=self._promise)
    hints = solve.numbers_in(step.complaint or "")
    other = self._pick(self._kept).arguments
    yield self._mutator.mutated(step.arguments, other, hints)
    # A good change may break an earlier condition, which can then be mended.
    for _ in range(self._pick([0, 0, 1, 3])):
      if not (self._last and self._last.complaint):
        return
      if mends := list(itertools.islice(self._solutions(self._last), 12)):
        yield self._pick(mends)
