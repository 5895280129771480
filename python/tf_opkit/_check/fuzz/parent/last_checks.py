"""The checks that an op gets once, on calls that it is known to accept."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_opkit._check.core import comparison
from tf_opkit._check.fuzz.child import (
  gradients,
  leaks,
  outputs,
  threads,
)
from tf_opkit._check.fuzz.child.outcomes import Defect
from tf_opkit._check.fuzz.inputs import calls, signature, vary
from tf_opkit._check.fuzz.parent import executor, prober
from tf_opkit._check.fuzz.request import Request

_GRADIENT_CALLS, _GRADIENT_ELEMENTS = 6, 400
_LIKE_RACES = (
  "input-changed",
  "nondeterministic",
  "out-of-bounds",
  "unwritten-output",
)


def _outline(arguments: calls.Arguments, with_shapes: bool) -> str:
  """Returns what is equal for calls that differ only in their tensors' contents."""
  shapes = [
    (a.dtype, a.shape if with_shapes else a.ndim)
    for a in calls.arrays(arguments)
  ]
  attrs = {k: v for k, v in arguments.items() if not list(calls.arrays({k: v}))}
  return repr([shapes, attrs])


def _suits_differences(arguments: calls.Arguments) -> bool:
  arrays = list(calls.arrays(arguments))
  reals = list(filter(comparison.is_inexact, arrays))
  return (
    bool(reals)
    and all(a.dtype.kind in "fc" and a.itemsize >= 4 for a in reals)
    and all(0 < a.size <= _GRADIENT_ELEMENTS for a in arrays)
    and calls.has_ordinary_floats(arguments)
    and not vary.has_huge_number(arguments, 1000)
  )


def _interest(arguments: calls.Arguments) -> tuple[int, ...]:
  """Prefers what shows most mistakes: values, axes and attrs that differ."""
  arrays = list(calls.arrays(arguments))
  reals = list(filter(comparison.is_inexact, arrays))
  return (
    all(
      np.abs(a).max() < 10 and len(np.unique(a)) >= min(a.size, 3)
      for a in reals
    ),
    sum(type(v) is float and v not in (0, 1, -1) for v in arguments.values()),
    all(a.size > 1 or not a.ndim for a in arrays),
    min(len({size for a in arrays for size in a.shape} - {1}), 3),
    -sum(a.size for a in arrays),
  )


class LastChecks:
  """Gradients, what calls leave behind, and threads."""

  def __init__(
    self,
    op: signature.Signature,
    request: Request,
    child: executor.Executor,
    probe: prober.Prober,
  ) -> None:
    self._op, self._request, self._child, self._prober = (
      op,
      request,
      child,
      probe,
    )
    self._accepted = [arguments for arguments, _, _ in probe.checked]

  def run(
    self,
    seed: calls.Arguments,
    samples: Sequence[calls.Arguments],
    skipped: list[str],
  ) -> None:
    """Adds to the prober's findings, and to what was `skipped`."""
    if self._ask(seed, gradients.has_gradient):
      self._check_gradient(seed, samples, skipped)
    self._check_kept_outputs(seed)
    self._check_leaks(seed, skipped)
    self._race(skipped)

  def _ask(
    self, about: calls.Arguments, function: Callable[..., Any], *more: Any
  ) -> Any:
    try:
      return self._child.run(
        function, self._request, self._op.name, *more, seconds=120
      )
    except executor.DiedError as death:
      self._prober.note(about, death.defect, shrink=False)
      return None

  def _for_differences(
    self, samples: Sequence[calls.Arguments]
  ) -> list[calls.Arguments]:
    """Returns unlike calls. Samples keep to what the op assumes, and others may not."""
    op = self._op
    if (
      op.op_def.is_stateful or op.handle_types(op.inputs) or op.device != "CPU"
    ):
      return []
    if self._request.only_call is not None:
      return list(filter(_suits_differences, self._accepted[:1]))
    candidates = list(filter(_suits_differences, samples)) or sorted(
      filter(_suits_differences, self._accepted), key=_interest, reverse=True
    )
    found: dict[str, calls.Arguments] = {}
    for arguments in candidates:
      found.setdefault(_outline(arguments, with_shapes=False), arguments)
    return list(found.values())[:_GRADIENT_CALLS]

  def _check_gradient(
    self,
    seed: calls.Arguments,
    samples: Sequence[calls.Arguments],
    skipped: list[str],
  ) -> None:
    questions: list[tuple[Any, ...]] = [(seed, gradients.form_defect)]
    for index, arguments in enumerate(self._for_differences(samples)):
      questions.append((arguments, gradients.value_defect, not index))
    if not questions[1:] and self._op.device == "CPU":
      skipped.append(
        "the gradient's values. That needs an op with no state, and a small call "
        "in float32 or wider."
      )
    for arguments, function, *more in questions:
      if found := self._ask(arguments, function, arguments, *more):
        level, check, message = found
        self._prober.found.add(
          level, Defect(check, message, "gradient"), arguments
        )
        if level == "error":
          return

  def _check_kept_outputs(self, seed: calls.Arguments) -> None:
    if self._op.waits or self._op.handle_types(self._op.inputs):
      return
    outline, text = _outline(seed, with_shapes=True), calls.source(seed)
    twins = (
      x for x in self._accepted if _outline(x, with_shapes=True) == outline
    )
    for twin in itertools.islice(
      (x for x in twins if calls.source(x) != text), 3
    ):
      if defect := self._prober.outcome(outputs.check_kept, seed, twin).defect:
        return self._prober.note(seed, defect, shrink=False)

  def _check_leaks(self, seed: calls.Arguments, skipped: list[str]) -> None:
    op, probe = self._op, self._prober
    # It may be their job to add to a table or a queue.
    has_handles = bool(op.handle_types(op.inputs + op.outputs))
    if op.waits or (has_handles and not op.outputs):
      return
    for arguments in seed, probe.first_refused:
      if arguments is None:
        continue
      defect = probe.outcome(
        leaks.run, arguments, seconds=5 + self._request.timeout
      ).defect
      if defect and defect.check == "leak":
        probe.found.add(
          "warning" if has_handles else "error", defect, arguments
        )
        return
      if defect and (defect.check == "hang" or has_handles):
        skipped.append(f"repeated calls. {defect.message}")
        return
      if defect:
        message = f"{defect.message} That takes many calls in a row."
        return probe.note(
          arguments, dataclasses.replace(defect, message=message), shrink=False
        )

  def _race(self, skipped: list[str]) -> None:
    probe = self._prober
    if self._op.waits or any(
      x.check in _LIKE_RACES or (x.device, x.level) == ("GPU", "error")
      for x in probe.found.all()
    ):
      why = "it waits" if self._op.waits else "its errors would pass for races"
      skipped.append(f"calls from several threads, as {why}.")
      return

    def size(arguments: calls.Arguments) -> int:
      total = sum(array.size for array in calls.arrays(arguments))
      is_quick = total < 300_000 and not vary.has_huge_number(arguments, 1000)
      return total if is_quick else -total

    largest = max((arguments for arguments, _, _ in probe.checked), key=size)
    defect = probe.outcome(
      threads.run, largest, seconds=4 * self._request.timeout
    ).defect
    if defect and defect.check in ("hang", "memory"):
      skipped.append(f"calls from several threads. {defect.message}")
    elif defect:
      if defect.part == threads.PART:
        message = (
          f"{defect.message} That takes calls from several threads at once."
        )
        defect = dataclasses.replace(
          defect, check="race", message=message, part="kernel"
        )
      probe.note(largest, defect, shrink=False)
