"""The checks that an op gets once, on calls that it is known to accept."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_opkit._check.core import comparison
from tf_opkit._check.fuzz.child import gradients, leaks, outputs, threads
from tf_opkit._check.fuzz.child.outcomes import Defect
from tf_opkit._check.fuzz.inputs import calls, vary
from tf_opkit._check.fuzz.parent import executor, prober

_GRADIENT_CALLS, _GRADIENT_ELEMENTS = 6, 400
_RESEMBLE_RACES = (
  "input-changed",
  "nondeterministic",
  "out-of-bounds",
  "race",
  "unwritten-output",
)


def _outline(arguments: calls.Arguments, with_shapes: bool) -> str:
  """Returns a key shared by calls that differ only in their tensors' contents."""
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


def _usefulness(arguments: calls.Arguments) -> tuple[int, ...]:
  """Ranks calls higher if their values, sizes and attrs differ, to expose mistakes."""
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
  """Checks gradients, overwritten outputs, leaks and threads."""

  def __init__(
    self,
    probe: prober.Prober,
    seed: calls.Arguments,
    samples: Sequence[calls.Arguments],
    skipped: list[str],
  ) -> None:
    """`seed` is the best accepted call, and `samples` are the user's."""
    self._prober, self._op, self._request = probe, probe.op, probe.request
    self._seed, self._samples, self._skipped = seed, samples, skipped
    self._accepted = [arguments for arguments, _, _ in probe.checked]

  def run(self) -> None:
    """Adds to the prober's findings, and to the list of what was skipped."""
    if self._ask(self._seed, gradients.has_gradient):
      self._check_gradient()
    self._check_held_outputs(self._seed)
    self._check_leaks()
    self._check_threads()

  def _ask(
    self, about: calls.Arguments, function: Callable[..., Any], *more: Any
  ) -> Any:
    try:
      return self._prober.child.run(
        function, self._request, self._op.name, *more, seconds=120
      )
    except executor.DiedError as death:
      self._prober.note(about, death.defect, shrink=False)
      return None

  def _for_differences(self) -> list[calls.Arguments]:
    """Returns varied calls. It prefers samples, which meet the op's assumptions."""
    op = self._op
    if (
      op.op_def.is_stateful or op.handle_types(op.inputs) or op.device != "CPU"
    ):
      return []
    if self._request.only_call is not None:
      return list(filter(_suits_differences, self._accepted[:1]))
    candidates = list(filter(_suits_differences, self._samples)) or sorted(
      filter(_suits_differences, self._accepted), key=_usefulness, reverse=True
    )
    found: dict[str, calls.Arguments] = {}
    for arguments in candidates:
      found.setdefault(_outline(arguments, with_shapes=False), arguments)
    return list(found.values())[:_GRADIENT_CALLS]

  def _check_gradient(self) -> None:
    questions: list[tuple[Any, ...]] = [(self._seed, gradients.form_defect)]
    for index, arguments in enumerate(self._for_differences()):
      questions.append((arguments, gradients.value_defect, not index))
    if not questions[1:] and self._op.device == "CPU":
      self._skipped.append(
        "the gradient's values. That needs an op with no state, and a small call "
        "in float32 or wider."
      )
    for arguments, function, *more in questions:
      if found := self._ask(arguments, function, arguments, *more):
        level, message = found
        defect = Defect("gradient", message, "gradient")
        self._prober.found.add(level, defect, arguments)
        if level == "error":
          return

  def _check_held_outputs(self, seed: calls.Arguments) -> None:
    if self._op.waits or self._op.handle_types(self._op.inputs):
      return
    outline, text = _outline(seed, with_shapes=True), calls.source(seed)
    twins = (
      x for x in self._accepted if _outline(x, with_shapes=True) == outline
    )
    for twin in itertools.islice(
      (x for x in twins if calls.source(x) != text), 3
    ):
      if defect := self._prober.outcome(
        outputs.check_not_overwritten, seed, twin
      ).defect:
        return self._prober.note(seed, defect, shrink=False)

  def _check_leaks(self) -> None:
    op, probe = self._op, self._prober
    # It may be their job to add to a table or a queue.
    has_handles = bool(op.handle_types(op.inputs + op.outputs))
    if op.waits or (has_handles and not op.outputs):
      return
    for arguments in self._seed, probe.first_refused:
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
        self._skipped.append(f"repeated calls. {defect.message}")
        return
      if defect:
        message = f"{defect.message} That takes many calls in a row."
        return probe.note(
          arguments, dataclasses.replace(defect, message=message), shrink=False
        )

  def _check_threads(self) -> None:
    probe = self._prober
    if self._op.waits or any(
      x.check in _RESEMBLE_RACES or (x.device, x.level) == ("GPU", "error")
      for x in probe.found.all()
    ):
      why = "it waits" if self._op.waits else "its errors would pass for races"
      self._skipped.append(f"calls from several threads, as {why}.")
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
      self._skipped.append(f"calls from several threads. {defect.message}")
    elif defect:
      if defect.part == threads.PART:
        message = (
          f"{defect.message} That takes calls from several threads at once."
        )
        defect = dataclasses.replace(
          defect, check="race", message=message, part="kernel"
        )
      probe.note(largest, defect, shrink=False)
