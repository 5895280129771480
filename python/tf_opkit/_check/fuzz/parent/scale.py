"""Looks for what goes wrong only on large inputs."""

import functools

import tensorflow as tf

from tf_opkit._check.fuzz.child import sizes, trial
from tf_opkit._check.fuzz.child.outcomes import Defect
from tf_opkit._check.fuzz.inputs import axes, calls, generate
from tf_opkit._check.fuzz.parent import prober, symbols

_HALVES = (tf.bfloat16, tf.float16)
_MAX_WIDTH = 300
# The elements of the largest input. An int or an unsigned holds the last as a small
# number, so that a kernel which narrows it ends soon.
_SIZES = (2**16, 2**17, 2**32 + 1)
_ADVICE = "Keep sizes and indexes in an int64_t, or refuse such a call."


class Scale:
  """The checks that stretch an accepted call."""

  def __init__(
    self,
    probe: prober.Prober,
    generator: generate.Generator,
    seed: calls.Arguments,
    skipped: list[str],
  ) -> None:
    self._prober, self._generator = probe, generator
    self._seed, self._skipped = seed, skipped

  def run(self) -> None:
    """Adds to the prober's findings. It may end the child, so call it last."""
    op, found = self._prober.op, self._prober.found.all()
    has_handles = op.handle_types(op.inputs + op.outputs)
    if op.op_def.is_stateful or op.waits or has_handles:
      return
    if any(x.level == "error" for x in found):
      return
    if any(x.check == "slow" for x in found):
      self._skipped.append("large inputs, as it is slow.")
      return
    self._check_half_types()
    if op.device == "CPU":
      self._check_indexes()

  @functools.cached_property
  def _axes(self) -> list[axes.Axis]:
    def accepts(arguments: calls.Arguments) -> bool:
      outcome = self._prober.outcome(trial.once, arguments)
      return outcome.refusal is None and not outcome.defect

    found = axes.free(self._seed, accepts)
    return [x for x in found if axes.width(self._seed, x) <= _MAX_WIDTH]

  def _check_half_types(self) -> None:
    typings = self._generator.typings
    for typing in typings:
      halves = [x.name for x in typing.values() if x in _HALVES]
      wider = {k: tf.float32 if x in _HALVES else x for k, x in typing.items()}
      if not halves or not self._prober.op.has_kernel_for(wider):
        continue
      narrow, wide = (
        self._generator.retyped(self._seed, x) for x in (typing, wider)
      )
      # Only the floats may differ.
      others = calls.arrays(narrow)
      wide = calls.map_arrays(
        lambda a, others=others: next(others).astype(a.dtype),  # type: ignore[misc]
        wide,
      )
      for axis in self._axes:
        defect = self._prober.outcome(
          sizes.compare_with_float, narrow, wide, axis
        ).defect
        if defect and defect.check == "low-precision":
          message = f"In {halves[0]}, {defect.message}"
          return self._warn(Defect(defect.check, message), narrow)
        if defect:
          self._skipped.append(f"long sums in half types. {defect.message}")
          return

  def _warn(self, defect: Defect, arguments: calls.Arguments) -> None:
    self._prober.found.add("warning", defect, arguments)

  def _check_indexes(self) -> None:
    """Compares a huge call, which is cut short, with two calls of a medium size."""
    probe, seed = self._prober, self._seed
    if not (self._axes and probe.child.guarded) or any(
      array.dtype == object for array in calls.arrays(seed)
    ):
      return
    axis = self._axes[0]
    step = axes.width(seed, axis) * sizes.MULTIPLE
    lengths = [-(-size // step) * sizes.MULTIPLE for size in _SIZES]
    lengths[1] = 2 * lengths[0]
    outcomes, ints = [], []
    for length in lengths:
      outcome = probe.outcome(sizes.reach, seed, axis, length)
      if outcome.refusal is not None or (
        outcome.defect and length != lengths[-1]
      ):
        return
      outcomes.append(outcome)
      ints.append(probe.child.shared.largest_ints())
    *medium, huge = outcomes
    place = self._growing_int(ints, lengths[2] / lengths[1])
    text = f"The int at {place} grows with the input, and overflows." * bool(
      place
    )
    if isinstance(huge, sizes.Reach):
      for name, fraction in huge.fractions.items():
        if fraction < 0.6 and all(
          isinstance(x, sizes.Reach) and x.fractions.get(name, 0) > 0.9
          for x in medium
        ):
          text = text or f"It never gets to the end of {name}."
    elif (
      (defect := huge.defect)
      and defect.check in ("crash", "out-of-bounds")
      and not probe.child.shared.was_cut_short
    ):
      where = f" That is at {defect.place}." * bool(defect.place)
      text, place = text or defect.message + where, place or defect.place
    if text:
      shown = axes.shapes(axes.stretched(seed, axis, lengths[2], axes.zeros))
      message = f"It does not refuse {shown}. {text} {_ADVICE}"
      self._warn(Defect("int-overflow", message, place=place), seed)

  def _growing_int(self, ints: list[dict[int, int]], factor: float) -> str:
    """Returns the line of an int that the huge call reached, and would overflow."""
    small, large, huge = ints
    for site, value in sorted(large.items()):
      # A hash is large at any size.
      grows = 0 < 1.8 * small.get(site, 0) <= value < 2**29
      if grows and value * factor > 2**31 and site in huge:
        place = self._prober.code.of_offsets([site]).text
        if symbols.has_line(place):
          return place
    return ""
