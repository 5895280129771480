"""Checks one op: finds calls that it accepts, varies them, and shrinks failures."""

import collections
import contextlib
import itertools
import pickle
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._check import request
from tf_opkit._check.child import features, trial
from tf_opkit._check.host import executor
from tf_opkit._check.inputs import calls, generate, signature, vary

_IRREGULAR_CALLS = 60
_MORE_IF_NONE_ACCEPTED = 1000
_SEEDS = 3  # Accepted calls to vary.
_GRAPH_RUNS = 12
_MOST_DEFECTIVE_CALLS = 40
_SHRINK_TRIES, _SHRINK_DEATHS, _SHRINK_HANGS = 60, 8, 2


class _StopError(Exception):
  """The op has killed a process or keeps failing, so going on would be slow."""


class Campaign:
  """The check of one op.

  Attributes:
    findings: The first finding of each check.
    accepted: The calls that ran without a defect, and their outcomes.
  """

  def __init__(
    self,
    op: signature.Signature,
    what: request.Request,
    child: executor.Executor,
  ) -> None:
    self._op, self._request, self._child = op, what, child
    self.findings: dict[str, dict[str, Any]] = {}
    self.accepted: list[tuple[calls.Arguments, trial.Outcome]] = []
    self._refusals: collections.Counter[str] = collections.Counter()
    self._tried: set[int] = set()
    self._graph_runs: set[object] = set()
    self._defects = 0
    self._obstacle = op.obstacle()

  def run(
    self,
    samples: Sequence[calls.Arguments],
    handles: Mapping[tf.DType, Sequence[calls.Arguments]],
  ) -> None:
    """Runs all checks. `handles` are those that the library's own ops make."""
    op = self._op
    for level, check, message in self._child.run(
      features.missing, op.name, seconds=60
    ):
      self._report(level, check, message)
    if self._obstacle:
      return
    with contextlib.suppress(_StopError):
      self._try_all(samples, in_graph=True)
      if self._request.only_call is None:
        if all(handles[dtype] for dtype in op.handle_types(op.inputs)):
          self._explore(handles)
        elif not samples:
          self._obstacle = "no op of the library makes the handle that it takes"
        self._vary(len(samples))
      self._finish()

  def _explore(
    self, handles: Mapping[tf.DType, Sequence[calls.Arguments]]
  ) -> None:
    op = self._op
    random = np.random.default_rng(
      [self._request.seed, zlib.crc32(op.name.encode())]
    )
    ranks: dict[str, Sequence[int]] = dict.fromkeys(
      (a.name for a in op.inputs), generate.RANKS
    )
    maker = generate.Generator(op, ranks, handles, random)
    usual = maker.typings[0]
    with contextlib.suppress(executor.DiedError):  # A trial will meet it again.
      ranks |= self._child.run(
        trial.allowed_ranks, op.name, next(maker.regular(usual))
      )
    self._try_all(maker.regular(usual))
    self._try_all(maker.irregular(usual) for _ in range(_IRREGULAR_CALLS))
    for typing in itertools.islice(
      itertools.cycle(maker.typings), _MORE_IF_NONE_ACCEPTED
    ):
      if op.fails or self.seeds():
        break
      self._try(maker.irregular(typing))
    for seed, typing in itertools.product(self.seeds()[:1], maker.typings[:60]):
      retyped = maker.retyped(seed, typing)
      self._try_all(
        [retyped, *itertools.islice(vary.resizings(retyped, (0, 17)), 6)]
      )

  def seeds(self) -> list[calls.Arguments]:
    """Returns accepted calls that are not empty, one for each mix of ranks."""

    def worth(arguments: calls.Arguments) -> tuple[int, bool]:
      """Handles that have been through the most, and sizes that tell axes apart."""
      steps = sum(
        len(v.get("then", ()))
        for v in arguments.values()
        if isinstance(v, dict)
      )
      return steps, all(
        array.size > 1 or not array.ndim for array in calls.arrays(arguments)
      )

    found: dict[object, calls.Arguments] = {}
    for arguments in sorted(
      (a for a, _ in self.accepted), key=worth, reverse=True
    ):
      if not calls.is_empty(arguments):
        found.setdefault(
          tuple(array.ndim for array in calls.arrays(arguments)), arguments
        )
    return list(found.values())

  def _vary(self, samples: int) -> None:
    seeds = self.seeds()
    for seed in seeds[: _SEEDS + samples]:
      self._try_all(vary.variations(self._op, seed))
    for seed in seeds[:2]:
      self._try_all(vary.resizings(seed))

  def _finish(self) -> None:
    op = self._op
    if lenient := [
      (a, o.refused_in_graph) for a, o in self.accepted if o.refused_in_graph
    ]:
      # TensorFlow's own kernels are often more lenient than their shape functions.
      always = len(lenient) == len(self.accepted)
      self._report(
        "error" if always else "warning",
        "shape-function" if always else "lenient-kernel",
        f"The kernel accepts a call that the shape function refuses ({lenient[0][1]}), "
        "so it works in eager mode and fails in a graph. Make the same checks in both.",
        lenient[0][0],
      )
    elif (
      op.outputs
      and self.accepted
      and not any(o.knows_shapes for _, o in self.accepted)
    ):
      self._report(
        "warning",
        "no-shape-function",
        "It has no shape function that gives a rank.",
      )
    for seed in self.seeds()[:1]:
      self._tried.clear()
      self._try(seed, in_graph=True)  # Again, after all that came between.
      with contextlib.suppress(executor.DiedError):
        if found := self._child.run(
          features.gradient_defect, op.name, seed, seconds=60
        ):
          self._report(*found, seed)

  def _outcome(
    self, arguments: calls.Arguments, in_graph: bool, seconds: float = 0
  ) -> tuple[trial.Outcome, bool]:
    """Returns what came of a call, and whether the process died of it."""
    try:
      return self._child.run(
        trial.run, self._op.name, arguments, in_graph, seconds=seconds
      ), False
    except executor.DiedError as death:
      return trial.Outcome(defect=death.args), True

  def _try_all(
    self, candidates: Iterable[calls.Arguments], in_graph: bool = False
  ) -> None:
    for arguments in candidates:
      self._try(arguments, in_graph)

  def _try(self, arguments: calls.Arguments, in_graph: bool = False) -> None:
    if self._op.waits:
      arguments = vary.without_waiting(arguments)
    if (key := hash(pickle.dumps(arguments))) in self._tried:
      return
    self._tried.add(key)
    # Graphs are slow, so each kind of call gets one run in them.
    kind = tuple(
      (a.ndim, min(a.size, 2), a.size > 1000) for a in calls.arrays(arguments)
    )
    in_graph |= (
      kind not in self._graph_runs and len(self._graph_runs) < _GRAPH_RUNS
    )
    outcome, died = self._outcome(arguments, in_graph)
    if outcome.refusal is not None:
      self._refusals[outcome.refusal] += 1
    elif outcome.defect:
      self._defect(arguments, *outcome.defect, died)
    else:
      self.accepted.append((arguments, outcome))
      if in_graph:
        self._graph_runs.add(kind)

  def _defect(
    self, arguments: calls.Arguments, check: str, message: str, died: bool
  ) -> None:
    if check == "hang" and self._op.waits:
      raise _StopError
    if check == "hang" and self._is_just_slow(arguments):
      self._report(
        "warning",
        "slow",
        f"{message} A huge input may explain that.",
        arguments,
      )
      raise _StopError
    if check not in self.findings:
      if self._request.only_call is None:
        arguments, message = self._shrink(arguments, check, message)
      self._report("error", check, message, arguments)
    self._defects += 1
    if died or self._defects >= _MOST_DEFECTIVE_CALLS:
      raise _StopError

  def _is_just_slow(self, arguments: calls.Arguments) -> bool:
    """Whether a timeout fits work that grows with the input, and not a hang."""
    if vary.has_huge_number(arguments):
      return True
    for smaller in vary.halvings(arguments):
      self._child.run(int)  # Its start is not the op's time.
      start = time.monotonic()
      outcome, died = self._outcome(smaller, in_graph=False)
      if not died:
        took_long = time.monotonic() - start > self._request.timeout / 20
        return took_long or outcome.refusal is not None
    return False

  def _shrink(
    self, arguments: calls.Arguments, check: str, message: str
  ) -> tuple[calls.Arguments, str]:
    deaths = _SHRINK_HANGS if check == "hang" else _SHRINK_DEATHS
    seen = {pickle.dumps(arguments)}
    candidates = vary.simplifications(arguments)
    while (
      deaths
      and len(seen) < _SHRINK_TRIES
      and (smaller := next(candidates, None))
    ):
      if (key := pickle.dumps(smaller)) not in seen:
        seen.add(key)
        outcome, died = self._outcome(
          smaller, True, self._request.timeout / (4 if check == "hang" else 1)
        )
        deaths -= died
        if outcome.defect and outcome.defect[0] == check:
          arguments, candidates = smaller, vary.simplifications(smaller)
          message = message if check == "hang" else outcome.defect[1]
    return arguments, message

  def _report(
    self,
    level: str,
    check: str,
    message: str,
    arguments: calls.Arguments | None = None,
  ) -> None:
    what = self._request
    imports = f", imports={list(what.imports)!r}" if what.imports else ""
    text = None if arguments is None else calls.source(arguments)
    program = (
      "import numpy as np, tensorflow as tf\n"
      "from tf_opkit import testing\n"
      f"arguments = {text}\n"
      f"testing.check_call({what.library!r}, {self._op.name!r}, arguments{imports})"
    )
    self.findings[check] = {
      "op": self._op.name,
      "level": level,
      "check": check,
      "message": message,
      "input": text,
      "reproduce": program if level == "error" else None,
    }

  def summary(self) -> dict[str, Any]:
    """Returns the op's row of the report."""
    status, reason = "passed", ""
    if any(finding["level"] == "error" for finding in self.findings.values()):
      status = "failed"
    elif self._op.fails and not self.seeds():
      status = "fails by design"
    elif not self.seeds():
      status = "not exercised"
      if self._obstacle:
        reason = f"{self._obstacle}."
      elif self.accepted:
        reason = "it accepted only empty inputs. Give it --samples."
      else:
        usual = "".join(text for text, _ in self._refusals.most_common(1))
        reason = (
          f"it accepted no call. Give it --samples. It mostly said: {usual}"
        )
    return {
      "op": self._op.name,
      "status": status,
      "reason": reason,
      "accepted": len(self.accepted),
      "refused": self._refusals.total(),
    }
