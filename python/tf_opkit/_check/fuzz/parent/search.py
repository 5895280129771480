"""A coverage-guided search for calls that reach new code in an op.

A call is kept if it enters a new basic block, makes a comparison come out equal more
often, or gets a new error message. It is then changed to satisfy the condition that
stopped it, and later mutated at random.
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
from tf_opkit._check.fuzz.inputs import calls, generate, knobs, mutate, solve

_MAX_REPAIRS, _TRIES_PER_REPAIR = 5, 40
_HUGE = 1000  # Larger than the sizes that the search tries.
_ATTEMPTS_PER_TURN = 150
_BLOCKS_FOR_AN_EQUALITY = 6
_MAX_KEPT, _MAX_ATTEMPTS, _MAX_WORDINGS = 600, 500, 6


@dataclasses.dataclass
class Step:
  """A call, and what it did.

  Attributes:
    message: The refusal, or the message of the crash, or None.
    blocks: The basic blocks that it entered.
    own_blocks: The same without the constructor's, which show no progress.
    compared: What it compared.
    has_run: Whether it got as far as the kernel's Compute().
    attempts: How many of its solutions have been tried.
    depth: How many kept calls led to it.
    wording: The key under which its message is counted.
    leads_to: The wordings that its mutations have got.
  """

  arguments: calls.Arguments
  message: str | None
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
  def irregularity(self) -> int:
    """Counts empty inputs and extreme ints, which make a poor start for solving."""
    values = (
      x for value in self.arguments.values() for x in calls.items(value)
    )
    numbers = [np.asarray(x) for x in values if isinstance(x, int | np.ndarray)]
    has_extreme_int = any(
      x.dtype.kind == "i" and x.size and not 0 <= x.min() <= x.max() < _HUGE
      for x in numbers
    )
    return 2 * self.empties + has_extreme_int

  def kind(self) -> str:
    """Returns the message, without the parts that quote the call."""
    text = self.message or ""
    for string in knobs.texts(self.arguments):
      if len(string.value) > 1:
        text = text.replace(_text.decode(string.value), "")
    return re.sub(r"\[[^]]*\]|'[^']*'|\"[^\"]*\"|[^A-Za-z]", "", text)[:80]


class Search:
  """The search of one op. The same seed and answers give the same calls.

  Attributes:
    stale: How many calls have brought nothing new, since the last that did.
    has_full_call: Whether a call with no empty input has got past every refusal.
    needs_result: Whether its last call must be run, even if it was tried before.
  """

  def __init__(
    self, generator: generate.Generator, words: Sequence[bytes]
  ) -> None:
    self._op, self._pick = generator.op, generator.pick
    self._mutator = mutate.Mutator(generator, words)
    self._generator, self.stale = generator, 0
    self.has_full_call = self.needs_result = False
    self._least_irregularity: dict[object, int] = {}  # By coverage mark.
    self._wordings: dict[str, set[str]] = collections.defaultdict(set)
    self._random_hits: collections.Counter[str] = collections.Counter()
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
    if step.message in wordings or len(wordings) < _MAX_WORDINGS:
      wordings.add(kind := step.message or "")
    equal = collections.Counter(
      x.site for x in step.compared if x.left == x.right
    )
    marks = {*step.blocks, *equal.items(), (kind, any(sizes))}
    # Code that only irregular inputs have reached is still new for regular ones.
    new = {
      x
      for x in marks
      if step.irregularity < self._least_irregularity.get(x, math.inf)
    }
    self._last = step
    self.has_full_call |= (
      not step.empties and step.has_run and not step.is_refusal
    )
    if self._parent:
      self._parent.leads_to.add(kind)
      step.depth = self._parent.depth + 1
    else:
      self._random_hits[kind] += 1
    step.wording = kind
    if not new or len(self._kept) >= _MAX_KEPT:
      self.stale += 1
      return False
    self._least_irregularity |= dict.fromkeys(new, step.irregularity)
    self.stale = 0
    self._kept.append(step)
    self._unsolved.append((step, self._solutions(step)))
    self._sort_unsolved()
    return True

  def furthest_refusal(self, lines: Callable[[set[int]], int]) -> str:
    """Returns the kernel's refusal after the most `lines`, or else the rarest."""
    best = max(
      (step for step in self._kept if step.is_refusal),
      key=lambda step: (
        step.has_run,
        lines(set(step.own_blocks)),
        -self._random_hits[step.wording],
        len(step.leads_to),
      ),
      default=None,
    )
    return (best and best.message) or ""

  def candidates(self) -> Iterator[calls.Arguments]:
    """Yields calls without end. Each that is made must be given to `observe`."""
    self.needs_result = False
    while True:
      if self._unsolved and self._pick([0, 1, 1, 1]):
        self._parent, solutions = self._unsolved[-1]
        if solution := next(solutions, None):
          self._parent.attempts += 1
          if not self._parent.attempts % _ATTEMPTS_PER_TURN:
            self._sort_unsolved()
          yield solution
        else:
          self._unsolved.pop()
      elif (
        self._kept
        and self._kept[-1].blocks
        and not self.has_full_call
        and self._pick([0, 0, 0, 1])
      ):
        yield from self._get_past_refusals()
      elif not self._kept or not self._pick(range(12)):
        self._parent = None
        yield self._generator.irregular(self._pick(self._generator.typings))
      else:
        yield from self._mutate()

  def _sort_unsolved(self) -> None:
    """Sorts the next call to the end. Each call has a turn before any has another."""
    self._unsolved.sort(
      key=lambda item: (
        -(item[0].attempts // _ATTEMPTS_PER_TURN),
        self._priority(item[0]),
      )
    )

  def _priority(self, step: Step) -> tuple[int, ...]:
    return (
      step.has_run,
      not step.empties,
      step.reach,
      -step.irregularity,
      step.depth,
    )

  def _by_relevance(self, step: Step) -> list[solve.Comparison]:
    """Returns its comparisons, with those last that may have refused it.

    The very last ones come from the code that makes an error. So it prefers those
    that no earlier refusal has made, and that are not of the message's length.
    """
    if not step.is_refusal:
      return list(step.compared)
    kind, length = step.kind(), len(step.message or "")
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
      solve.for_comparisons(self._op, step.arguments, self._by_relevance(step))
    ]
    if step.message:
      ways.append(solve.for_refusal(self._op, step.arguments, step.message))
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*ways))
    yield from itertools.islice(filter(None, in_turns), _MAX_ATTEMPTS)

  def _progress(self, step: Step) -> float:
    if not step.has_run:
      return 0
    return step.reach if step.is_refusal else math.inf

  def _get_past_refusals(self) -> Iterator[calls.Arguments]:
    """Changes what stops a call that got far, and repairs what that breaks."""
    contenders = [self._pick(self._kept) for _ in range(self._pick([4, 16]))]
    self._parent = step = max(
      contenders, key=lambda x: (self._progress(x), -x.irregularity)
    )
    if step.is_refusal and (not step.empties or self._pick([0, 1])):
      changes = list(itertools.islice(self._solutions(step), _TRIES_PER_REPAIR))
    else:  # Something is empty.
      zeros = (
        x for x in knobs.integers(self._op, step.arguments) if not x.value
      )
      changes = [knob.set_to(self._pick([1, 2])) for knob in zeros]
    # The first may set it back. Each later one must bring it further.
    changes, least = changes and [self._pick(changes)], -1.0
    for _ in range(_MAX_REPAIRS):
      self.needs_result = True
      reached = yield from self._first_beyond(changes, least)
      self.needs_result = False
      if not (reached and reached.is_refusal):
        return
      least = self._progress(reached)
      changes = list(
        itertools.islice(self._solutions(reached), _TRIES_PER_REPAIR)
      )

  def _first_beyond(
    self, changes: Sequence[knobs.Changed], least: float
  ) -> Generator[calls.Arguments, None, Step | None]:
    for change in filter(None, changes):
      yield change
      if self._last and self._progress(self._last) > least:
        return self._last
    return None

  def _mutate(self) -> Iterator[calls.Arguments]:
    contenders = [self._pick(self._kept) for _ in range(self._pick([1, 3, 8]))]
    self._parent = step = max(contenders, key=self._priority)
    hints = solve.numbers_in(step.message or "")
    other = self._pick(self._kept).arguments
    yield self._mutator.mutated(step.arguments, other, hints)
    # A good change may break an earlier condition, which can then be repaired.
    for _ in range(self._pick([0, 0, 1, 3])):
      if not (self._last and self._last.message):
        return
      if repairs := list(itertools.islice(self._solutions(self._last), 12)):
        yield self._pick(repairs)
