"""Tries one op's calls, and turns what goes wrong into small findings."""

import contextlib
import dataclasses
import pickle
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from tf_opkit._check.fuzz.child import trial
from tf_opkit._check.fuzz.child.outcomes import Defect, Outcome, Race
from tf_opkit._check.fuzz.inputs import calls, signature, vary
from tf_opkit._check.fuzz.parent import executor, findings, search, symbols
from tf_opkit._check.fuzz.request import Request

# From a kernel's constructor. No call can avoid these errors.
_ATTR_MISMATCH = re.compile(
  r"No attr named '\w+' in NodeDef"
  r"|AttrValue had value with type '.*?' when '.*?' expected"
)
_GRAPH_RUNS = 12
_MAX_ERRORS, _MAX_TIMEOUTS = 12, 3
_SHRINK_TRIES, _SHRINK_CRASHES, _SHRINK_HANGS = 60, 6, 2


class _StopError(Exception):
  """Going on with this phase would be slow, and most likely tell nothing new."""


class Prober:
  """Makes the calls of one op.

  Attributes:
    op: The op.
    request: The user's options.
    child: The process that runs the calls.
    code: The library's symbols.
    found: The findings.
    checked: The calls that passed every check, and their outcomes.
    accepted: How many calls the op took.
    refused: How many it refused.
    has_run: Whether it took a call that is not empty.
    dropped: A call that succeeded though the kernel did not run, if any.
    has_started: Whether the kernel has run at all, if only to refuse.
    has_locked_loop: Whether calls of a ParallelFor share memory, and take a lock.
    first_refused: The first call that the kernel itself refused, if any.
    knows_shapes: Whether its shape function has done anything; None if it never ran.
    skipped: What was cut short.
    unsupported: What the simulated GPU lacked for some call, or "".
    observe: Learns from each call, and says whether it did something new.
  """

  def __init__(
    self,
    op: signature.Signature,
    request: Request,
    child: executor.Executor,
    code: symbols.Symbols,
  ) -> None:
    self.op, self.request, self.child, self.code = op, request, child, code
    self.found = findings.Findings(request, op, code)
    self.checked: list[tuple[calls.Arguments, Outcome, int]] = []
    self.accepted = self.refused = self._timeouts = self._patience = 0
    self.has_run = self.has_started = self._hangs = False
    self.has_locked_loop = False
    self.dropped: calls.Arguments | None = None
    self.first_refused: calls.Arguments | None = None
    self.knows_shapes: bool | None = None
    self.skipped: list[str] = []
    self.unsupported = ""
    self.observe: Callable[[search.Step], bool] = lambda _: True
    self._tried: set[int] = set()
    self._graph_runs: set[object] = set()
    self._blocks: list[int] = []

  @contextlib.contextmanager
  def phase(self, name: str, patience: int) -> Iterator[None]:
    """Ends the block once known defects have recurred `patience` times."""
    self._patience = patience
    try:
      yield
    except _StopError:
      self.skipped.append(name)

  def outcome(
    self, function: Callable[..., Outcome], *arguments: Any, seconds: float = 0
  ) -> Outcome:
    """Runs one of the child's checks."""
    # Once a hang is known, a shorter timeout is enough to recognize it.
    usual = self.request.timeout / (4 if self._hangs else 1)
    try:
      outcome = self.child.run(
        function, self.op.name, *arguments, seconds=seconds or usual
      )
    except executor.DiedError as death:
      return Outcome(defect=death.defect)
    if outcome.race and self.code.takes_lock(outcome.race.blocks):
      self.has_locked_loop = True
    elif outcome.race:
      outcome.defect = self._race_defect(outcome.race)
    if (defect := outcome.defect) and defect.stack:
      place = self.code.of_stack(defect.stack).text
      outcome.defect = dataclasses.replace(defect, place=place)
    return outcome

  def _race_defect(self, race: Race) -> Defect:
    places = [
      self.code.of_stack(x.stack, is_fault=False).text for x in race.accesses
    ]
    first, second = (
      f"call {x.call} {'writes' if x.writes else 'reads'} it at {place}"
      for x, place in zip(race.accesses, places, strict=True)
    )
    message = (
      f"Two calls of one ParallelFor share {race.what}: {first}, and {second}. On "
      "large inputs they run at the same time. Give each call its own elements, or "
      "add to shared ones with ParallelSum or opkit::AtomicAdd."
    )
    writer = places[not race.accesses[0].writes]
    return Defect("race", message, place=writer)

  def call(
    self,
    arguments: calls.Arguments,
    thorough: bool = True,
    in_graph: bool = False,
    again: bool = False,
  ) -> bool:
    """Tries a call, unless it has been tried, and returns whether it is new.

    Args:
      arguments: The call.
      thorough: Whether to make every check, even if it does nothing new.
      in_graph: Whether to run it in a graph, even if a similar call has been.
      again: Whether to try it, even if it has been tried.
    """
    if self.op.waits:
      arguments = vary.without_waiting(arguments)
    is_new = (key := hash(pickle.dumps(arguments))) not in self._tried
    self._tried.add(key)
    if is_new or in_graph or again:
      self._call(arguments, thorough, in_graph)
    return is_new

  def _call(
    self, arguments: calls.Arguments, thorough: bool, in_graph: bool
  ) -> None:
    if len(self.found) >= _MAX_ERRORS or self._timeouts >= _MAX_TIMEOUTS:
      raise _StopError
    first, left = self.outcome(trial.once, arguments), self.child.shared
    self._blocks = left.entered()
    message = first.defect.message if first.defect else first.refusal
    is_refusal = first.refusal is not None and first.has_kernel
    step = search.Step(
      arguments,
      message,
      self._blocks,
      self._blocks[left.blocks_before_compute :],
      left.compared(),
      is_refusal,
      first.has_run,
    )
    thorough |= self.observe(step)
    if first.refusal and "Simulated GPU: " in first.refusal:
      self.unsupported = first.refusal.partition("Simulated GPU: ")[2]
      raise _StopError
    self.refused += is_refusal
    self.has_started |= first.has_run
    if (
      first.refusal
      and (mismatch := _ATTR_MISMATCH.search(first.refusal))
      and not first.has_run
    ):
      self._note_attr_mismatch(arguments, mismatch[0])
    if is_refusal and first.has_run and self.first_refused is None:
      self.first_refused = arguments
    if first.refusal is None and not (first.has_run or first.defect):
      self.dropped = arguments
      return
    if first.refusal is None and not (first.defect and first.defect.cause):
      self.accepted += 1
      self.has_run |= not (calls.is_empty(arguments) or first.is_idle)
    if first.defect:
      self.note(arguments, first.defect)
    elif first.refusal is None:
      if thorough:
        self._check(arguments, in_graph)
    elif thorough and first.has_kernel:
      self._learn(arguments, self.outcome(trial.shapes_only, arguments))

  def _note_attr_mismatch(
    self, arguments: calls.Arguments, refusal: str
  ) -> None:
    message = (
      "Its kernel cannot be made, as it asks for an attr that the op does not declare "
      f"so: {refusal}. Make GetAttr() agree with .Attr()."
    )
    self.note(arguments, Defect("never-runs", message), shrink=False)

  def _check(self, arguments: calls.Arguments, in_graph: bool) -> None:
    # Graphs are slow, so each kind of call gets one run in them.
    kind = tuple(
      (a.ndim, min(a.size, 2), a.size > 1000) for a in calls.arrays(arguments)
    )
    in_graph |= (
      kind not in self._graph_runs and len(self._graph_runs) < _GRAPH_RUNS
    )
    outcome = self.outcome(
      trial.run, arguments, in_graph, self.request.compares
    )
    self._learn(arguments, outcome)
    if not outcome.defect and outcome.refusal is None:
      self.checked.append((arguments, outcome, len(self._blocks)))
      if in_graph:
        self._graph_runs.add(kind)

  def _learn(self, arguments: calls.Arguments, outcome: Outcome) -> None:
    if outcome.defect:
      self.note(arguments, outcome.defect)
    else:
      self.knows_shapes = self.knows_shapes or outcome.knows_shapes

  def note(
    self, arguments: calls.Arguments, defect: Defect, shrink: bool = True
  ) -> None:
    """Records a defect that a call has shown."""
    for other in defect.others:
      if not self.found.knows(other):
        self.found.add("error", other, arguments)
    self._timeouts += defect.check in ("hang", "memory")
    if defect.check == "hang" and self.op.waits:
      raise _StopError
    if self.found.knows(defect):
      self._patience -= 1
      if self._patience <= 0:
        raise _StopError
    elif self._is_explained_by_size(arguments, defect):
      message = f"{defect.message} A huge input may explain that."
      check = "slow" if defect.check == "hang" else defect.check
      self.found.add(
        "warning", Defect(check, message, defect.part, defect.place), arguments
      )
      raise _StopError
    else:
      # A portable op's first blocks are ours, or its shape rule's.
      if defect.part == "kernel" and not (defect.place or self.op.portable):
        start = self.code.of_offsets(self._blocks[:50]).text
        defect = dataclasses.replace(defect, place=start)
      self._hangs |= defect.check == "hang"
      if shrink and self.request.only_call is None:
        arguments, defect = self._shrink(arguments, defect)
      self.found.add("error", defect, arguments)

  def _is_explained_by_size(
    self, arguments: calls.Arguments, defect: Defect
  ) -> bool:
    """Whether time or memory ran out on work that grows with the input."""
    if defect.check not in ("hang", "memory"):
      return False
    if vary.has_huge_number(
      arguments, 2**20 if defect.check == "hang" else 1000
    ):
      return True
    for smaller in vary.halvings(arguments):
      self.child.run(int)  # Start the child, so that is not timed.
      start = time.monotonic()
      outcome = self.outcome(trial.run, smaller, False)
      if not (outcome.defect and outcome.defect.cause):
        took_long = time.monotonic() - start > self.request.timeout / 80
        return (
          took_long or outcome.refusal is not None or defect.check == "memory"
        )
    return False

  def _shrink(
    self, arguments: calls.Arguments, defect: Defect
  ) -> tuple[calls.Arguments, Defect]:
    deaths = (
      _SHRINK_HANGS if defect.check in ("hang", "memory") else _SHRINK_CRASHES
    )
    seen = {pickle.dumps(arguments)}
    candidates = vary.simplifications(arguments)
    while (
      deaths
      and len(seen) < _SHRINK_TRIES
      and (smaller := next(candidates, None))
    ):
      if (key := pickle.dumps(smaller)) not in seen:
        seen.add(key)
        again = self.outcome(
          trial.run, smaller, True, self.request.compares
        ).defect
        deaths -= bool(again and again.cause)
        if again and (again.check, findings.key(again)) == (
          defect.check,
          findings.key(defect),
        ):
          arguments, candidates = smaller, vary.simplifications(smaller)
          if defect.check != "hang":
            defect = dataclasses.replace(defect, message=again.message)
    return arguments, defect
