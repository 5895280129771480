"""Checks one op: finds calls that it accepts, varies them, and reports."""

import dataclasses
import itertools
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._check.fuzz import advice, report
from tf_opkit._check.fuzz.child import trial, user_code
from tf_opkit._check.fuzz.child.outcomes import Defect
from tf_opkit._check.fuzz.inputs import calls, generate, signature, vary
from tf_opkit._check.fuzz.parent import (
  executor,
  last_checks,
  prober,
  scale,
  search,
)

Handles = Mapping[tf.DType, Sequence[calls.Arguments]]

_IRREGULAR_CALLS = 60
_SEEDS = 3  # Accepted calls to vary.
# The search of an op that runs ends after so many calls that bring nothing new.
_STALE, _STALE_IF_INSTRUMENTED = 100, 1200
_MAX_REPEATS = 2000  # In a row. The op then has no other call.
_PATIENCE = 12

_DROPPED = (
  "It has no output and is not stateful, so TensorFlow drops it from each graph and "
  "each eager call, and its kernel never runs."
)

# What a dataset op may take, if the library makes no dataset.
_DATASET = {
  "op": "TensorSliceDataset",
  "arguments": {
    "components": [np.ones([3, 3], np.float32)],
    "output_shapes": [[3]],
  },
}


@dataclasses.dataclass(frozen=True)
class Result:
  """The check of one op.

  Attributes:
    row: Its part of the report, without the line counts.
    blocks: The basic blocks of an instrumented library that it entered.
    seed: Its best accepted call, if any.
    handles: The index and type of each handle that this call makes.
    seeds: Its best accepted calls, for the check of another device.
  """

  row: report.Op
  findings: Sequence[report.Finding] = ()
  blocks: frozenset[int] = frozenset()
  seed: calls.Arguments | None = None
  handles: Sequence[tuple[int, str]] = ()
  seeds: Sequence[calls.Arguments] = ()


class Campaign:
  """The phases of one op's check."""

  def __init__(self, probe: prober.Prober) -> None:
    self._prober, self._op, self._request = probe, probe.op, probe.request
    self._obstacle, self._refusal = probe.op.obstacle(), ""
    self._skipped: list[str] = []

  def run(
    self,
    samples: Sequence[calls.Arguments],
    handles: Handles,
    words: Sequence[bytes],
    is_quick_pass: bool,
  ) -> Result:
    """Runs all checks.

    Args:
      samples: The user's calls.
      handles: The handles that the library's own ops make.
      words: The strings in its code.
      is_quick_pass: Whether to skip the search if the op accepts no simple call.
    """
    op, probe = self._op, self._prober
    if self._obstacle:
      return self._result()
    if op.is_dropped and not op.is_deprecated:
      message = advice.added(op.name, "never-runs", _DROPPED)
      probe.found.add("error", Defect("never-runs", message))
      return self._result()
    if (
      any("dataset" in arg.name for arg in op.inputs)
      and not handles[tf.variant]
    ):
      handles = {**handles, tf.variant: [_DATASET]}
    has_handles = all(handles[dtype] for dtype in op.handle_types(op.inputs))
    random = np.random.default_rng(
      [self._request.seed, zlib.crc32(op.name.encode())]
    )
    ranks: dict[str, Sequence[int]] = {
      arg.name: generate.RANKS for arg in op.inputs
    }
    generator = generate.Generator(op, ranks, handles, random)
    searching = search.Search(generator, words)
    probe.observe = searching.observe

    if samples:  # Their handles may come from an imported library.
      probe.child.run(user_code.run_imports, self._request, seconds=120)
    with probe.phase("the samples", len(samples) + 1):
      for sample in samples:
        for complete in _with_handles(op, sample, handles):
          probe.call(complete, in_graph=True)
    if self._request.only_call is None:
      if has_handles:
        self._explore(generator, ranks)
        fails_before_kernel = not probe.has_started and bool(probe.found)
        if (probe.has_run or not is_quick_pass) and not (
          probe.unsupported or fails_before_kernel
        ):
          self._search(searching)
        self._retype(generator)
      elif not probe.accepted:
        self._obstacle = "no op of the library makes the handle that it takes"
      self._vary(len(samples))
    if not probe.has_run:
      self._refusal = searching.furthest_refusal(
        lambda blocks: len(probe.code.lines(blocks)[1]) if blocks else 0
      )
    self._judge_shapes()
    for seed in self._seeds()[:1]:
      with probe.phase("the last checks", _PATIENCE):
        probe.call(seed, in_graph=True)  # Again, to find hidden state.
        last_checks.LastChecks(probe, seed, samples, self._skipped).run()
        if self._request.only_call is None:
          scale.Scale(probe, generator, seed, self._skipped).run()
    return self._result()

  def _try(
    self,
    phase: str,
    candidates: Iterable[calls.Arguments],
    patience: int = _PATIENCE,
  ) -> None:
    with self._prober.phase(phase, patience):
      for arguments in candidates:
        self._prober.call(arguments)

  def _explore(
    self, generator: generate.Generator, ranks: dict[str, Sequence[int]]
  ) -> None:
    usual = generator.typings[0]
    first = next(generator.regular(usual))
    with self._prober.phase("asking for ranks", _PATIENCE):
      try:
        ranks |= self._prober.child.run(
          trial.allowed_ranks, self._op.name, first
        )
      except executor.DiedError as death:
        self._prober.note(first, death.defect, shrink=False)
    self._try("plain calls", generator.regular(usual))
    self._try(
      "random calls",
      (generator.irregular(usual) for _ in range(_IRREGULAR_CALLS)),
    )

  def _search(self, searching: search.Search) -> None:
    probe, repeats = self._prober, 0
    # If the CPU kernel passed, its accepted calls seed a shorter search on the GPU.
    is_guided = probe.code.is_instrumented and not self._request.compares
    max_stale = _STALE_IF_INSTRUMENTED if is_guided else _STALE
    deadline, searching.stale = time.monotonic() + self._request.budget, 0
    for is_first in (True, False):
      # Until the op has accepted a call, repeated crashes do not end the search.
      with probe.phase("the search", 2**31 if is_first else 2 * _PATIENCE):
        for arguments in searching.candidates():
          has_run = probe.has_run or self._op.fails
          if (is_first and has_run) or repeats > (
            max_stale if has_run else _MAX_REPEATS
          ):
            break
          # Search for longer if every accepted call has an empty input.
          if has_run and searching.stale > max_stale * (
            1 if searching.has_full_call else 4
          ):
            return
          if time.monotonic() > deadline:
            if has_run:
              self._skipped.append(
                "the rest of the search, as --budget ran out."
              )
            return
          is_new = probe.call(
            arguments, thorough=False, again=searching.needs_result
          )
          repeats = 0 if is_new else repeats + 1

  def _retype(self, generator: generate.Generator) -> None:
    def candidates() -> Iterable[calls.Arguments]:
      for seed, typing in itertools.product(
        self._seeds()[:1], generator.typings[:60]
      ):
        yield (retyped := generator.retyped(seed, typing))
        yield from itertools.islice(vary.resizings(retyped, (0, 17)), 6)

    self._try("other types", candidates())

  def _seeds(self) -> list[calls.Arguments]:
    """Returns accepted calls that are not empty, one for each mix of ranks."""

    def rank(
      item: tuple[calls.Arguments, Any, int],
    ) -> tuple[int, bool, bool, int]:
      """Prefers handles with the most setup steps, and axes longer than 1."""
      arguments, _, blocks = item
      steps = sum(
        len(v.get("then", ()))
        for v in arguments.values()
        if isinstance(v, dict)
      )
      arrays = list(calls.arrays(arguments))
      is_plain = all(
        0 < a.size < 1000 for a in arrays
      ) and not vary.has_huge_number(arguments, 100)
      return (
        steps,
        is_plain,
        all(a.size > 1 or not a.ndim for a in arrays),
        blocks,
      )

    found: dict[object, calls.Arguments] = {}
    for arguments, _, _ in sorted(self._prober.checked, key=rank, reverse=True):
      if not calls.is_empty(arguments):
        found.setdefault(
          tuple(a.ndim for a in calls.arrays(arguments)), arguments
        )
    return list(found.values())

  def _vary(self, samples: int) -> None:
    seeds = self._seeds()
    for index, seed in enumerate(seeds[: _SEEDS + min(samples, 5)]):
      # One argument's known defect must not use up the others' turns.
      for name in [
        *seed,
        *(a.name for a in self._op.given_attrs if a.name not in seed),
      ]:
        self._try(
          "variations", vary.variations(self._op, seed, name), 3 if index else 8
        )
    for seed in seeds[:2]:
      self._try("other sizes", vary.resizings(seed), 6)

  def _judge_shapes(self) -> None:
    probe = self._prober
    lenient = [
      (a, o.refused_in_graph) for a, o, _ in probe.checked if o.refused_in_graph
    ]
    if lenient:
      # TensorFlow's own kernels are often more lenient than their shape functions.
      always = len(lenient) == len(probe.checked) and not probe.skipped
      defect = Defect(
        "shape-function" if always else "lenient-kernel",
        f"The kernel accepts a call that the shape function refuses ({lenient[0][1]}), "
        "so it works in eager mode and fails in a graph. Make the same checks in both.",
        "shape function",
      )
      probe.found.add("error" if always else "warning", defect, lenient[0][0])
    elif (
      self._op.outputs
      and probe.knows_shapes is False
      and not self._op.is_deprecated
    ):
      check = "no-shape-function"
      text = "It has no shape function that gives a rank."
      message = advice.added(self._op.name, check, text)
      probe.found.add("warning", Defect(check, message, "shape function"))

  def _result(self) -> Result:
    probe, found = self._prober, self._prober.found.all()
    status: report.Status = "passed"
    reason, seeds = "", self._seeds()
    if any(finding.level == "error" for finding in found):
      status = "failed"
    elif not probe.has_run:
      status = (
        "fails by design"
        if self._op.fails and probe.refused
        else "not exercised"
      )
    if not probe.has_run and (
      status == "not exercised" or (status == "failed" and probe.refused)
    ):
      taken = "only empty inputs" if probe.accepted else "no call"
      reason = f"It accepted {taken}. Give it --samples."
      if self._refusal:
        reason += f" Its furthest refusal: {self._refusal}"
      if self._request.only_call is not None and not (probe.refused or found):
        reason = f"It has no {self._op.device} kernel for those types."
      if probe.dropped is not None and not probe.accepted:
        reason = "TensorFlow dropped each call, as it had no output."
      if any(x.level == "error" and x.part == "kernel" for x in found):
        reason = "Each call that it did not refuse met an error."
      if any(finding.check == "never-runs" for finding in found):
        reason = "Its kernel never ran."
      reason = probe.unsupported or reason
      if self._obstacle:
        reason = f"{self._obstacle[0].upper()}{self._obstacle[1:]}."
    skipped = list(self._skipped)
    if probe.has_locked_loop:
      skipped.append("races within a ParallelFor that takes a lock.")
    if probe.unsupported:
      skipped += [f"some calls. {probe.unsupported}"] if probe.has_run else []
    elif phases := ", ".join(dict.fromkeys(probe.skipped)):
      skipped.insert(
        0, f"the rest of {phases}, as the same trouble kept coming back."
      )
    return Result(
      report.Op(
        self._op.name,
        status,
        reason,
        probe.accepted,
        probe.refused,
        skipped=tuple(skipped),
        devices=() if status == "not exercised" else (self._op.device,),
      ),
      found,
      frozenset(probe.child.blocks),
      seeds[0] if seeds else None,
      next(
        (o.handles for a, o, _ in probe.checked if seeds and a is seeds[0]), ()
      ),
      seeds[:_SEEDS],
    )


def _with_handles(
  op: signature.Signature, sample: calls.Arguments, handles: Handles
) -> Iterable[calls.Arguments]:
  """Yields a sample with the library's handles in place of each `{}`."""
  blanks = [
    a
    for a in op.inputs
    if isinstance(sample[a.name], dict) and not sample[a.name]
  ]
  choices = [
    handles.get(tf.as_dtype(a.type or tf.resource), ()) for a in blanks
  ]
  for chosen in itertools.islice(itertools.product(*choices), 8):
    yield sample | {arg.name: x for arg, x in zip(blanks, chosen, strict=True)}
