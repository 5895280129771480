"""Looks for calls that take an op somewhere new.

New is a block that an instrumented library enters, a comparison that comes out equal
more often, or a refusal in other words. Such a call is kept. It is then changed so as
to solve what stopped it, and later at random.
"""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from tf_opkit import _text
from tf_opkit._check.fuzz.inputs import (
  calls,
  generate,
  knobs,
  mutate,
  signature,
  solve,
)

_MOST_KEPT, _MOST_ATTEMPTS, _MOST_WORDINGS = 600, 500, 6


@dataclasses.dataclass
class Step:
  """A call, and what it did.

  Attributes:
    complaint: The refusal, or the message of the crash, or None.
    blocks: Those that it entered.
    compared: What it compared.
    depth: How many kept calls led to it.
    wording: What stands for its complaint.
    leads_to: The wordings that changes of it have met.
  """

  arguments: calls.Arguments
  complaint: str | None
  blocks: Sequence[int]
  compared: Sequence[solve.Comparison]
  is_refusal: bool
  depth: int = 0
  wording: str = ""
  leads_to: set[str] = dataclasses.field(default_factory=set)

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
    self._seen: set[object] = set()
    self._wordings: dict[str, set[str]] = collections.defaultdict(set)
    self._by_chance: collections.Counter[str] = collections.Counter()
    self._on_the_way: dict[str, set[int]] = {}
    self._kept: list[Step] = []
    self._unsolved: list[tuple[Step, Iterator[knobs.Changed]]] = []
    self._parent: Step | None = None
    self._last: Step | None = None

  def observe(self, step: Step) -> bool:
    """Learns from a call, and returns whether it did something new."""
    sizes = [array.size for array in calls.arrays(step.arguments)]
    kind, is_full = step.kind(), all(sizes)
    # Its numbers may be the call's own, or may tell two checks apart.
    wordings = self._wordings[kind]
    if step.complaint in wordings or len(wordings) < _MOST_WORDINGS:
      wordings.add(kind := step.complaint or "")
    equal = collections.Counter(
      x.site for x in step.compared if x.left == x.right
    )
    marks = {*step.blocks, *equal.items(), (kind, any(sizes))}
    # What empty inputs reach is still to be reached with full ones.
    new = {(mark, is_full) for mark in marks if (mark, True) not in self._seen}
    self._last = step
    if self._parent:
      self._parent.leads_to.add(kind)
      step.depth = self._parent.depth + 1
    else:
      self._by_chance[kind] += 1
    step.wording = kind
    # A first call also builds the kernel, which says nothing of how far it came.
    self._on_the_way.setdefault(kind, set(step.blocks)).intersection_update(
      step.blocks
    )
    if new <= self._seen or len(self._kept) >= _MOST_KEPT:
      self.stale += 1
      return False
    self._seen |= new
    self.stale = 0
    self._kept.append(step)
    self._unsolved.append((step, self._solutions(step)))
    self._unsolved.sort(key=lambda item: self._promise(item[0]))
    return True

  def furthest_refusal(self, lines: Callable[[set[int]], int]) -> str:
    """Returns the one after most `lines` or, of those, that chance meets least."""
    best = max(
      (step for step in self._kept if step.is_refusal),
      key=lambda step: (
        lines(self._on_the_way[step.wording]),
        -self._by_chance[step.wording],
        len(step.leads_to),
      ),
      default=None,
    )
    return (best and best.complaint) or ""

  def candidates(self) -> Iterator[calls.Arguments]:
    """Yields calls without end. Each that is made must be given to `observe`."""
    while True:
      if self._unsolved and self._pick([0, 1, 1, 1]):
        self._parent, solutions = self._unsolved[-1]
        if solution := next(solutions, None):
          yield solution
        else:
          self._unsolved.pop()
      elif not self._kept or not self._pick(range(12)):
        self._parent = None
        yield self._maker.irregular(self._pick(self._maker.typings))
      else:
        yield from self._wander()

  def _promise(self, step: Step) -> tuple[bool, int, int]:
    is_full = all(array.size for array in calls.arrays(step.arguments))
    return is_full, len(step.blocks), step.depth

  def _solutions(self, step: Step) -> Iterator[knobs.Changed]:
    ways = [solve.for_comparisons(self._op, step.arguments, step.compared)]
    if step.complaint:
      ways.append(solve.for_refusal(self._op, step.arguments, step.complaint))
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*ways))
    yield from itertools.islice(filter(None, in_turns), _MOST_ATTEMPTS)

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
