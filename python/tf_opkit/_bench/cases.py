"""Checks a sample against the reference, and makes the other sizes to time."""

import collections
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._check.compare.sample import Arguments, Sample, fail_on
from tf_opkit._check.core import comparison, tolerances

SIZES = (1 << 10, 1 << 16, 1 << 21)  # Elements in all inputs.
_NEAR = 8  # A sample within this factor of a size stands for it.
_STEP = 4  # A sample grows by this factor at a time, as an op may be quadratic.


@dataclasses.dataclass
class Subject:
  """What the user gave. `reference` is written with NumPy or TensorFlow."""

  op: Callable[..., Any]
  reference: Callable[..., Any] | None
  rtol: float | None
  atol: float | None


class _Sample(Sample):
  def tolerance(self, on_cpu: bool) -> tolerances.Tolerance:
    """That of `check_op`, but wider where the order of a long sum may matter."""
    exact = super().tolerance(on_cpu=True)
    if sum(x.shape.num_elements() for x in self.tensors) < SIZES[0]:
      return exact

    def wider(dtype: tf.DType, scale: float) -> tuple[float, float]:
      rtol, atol = tolerances.across_devices(self.tensors)(dtype, scale)
      return (
        rtol if self._rtol is None else self._rtol,
        atol if self._atol is None else self._atol,
      )

    return wider


def is_wrong_result(error: AssertionError) -> bool:
  """Whether a Case failed by its results, and not as a call was refused."""
  return isinstance(error.__cause__, AssertionError)


class Case:
  """A sample on which the op gives what the reference does.

  Attributes:
    sample: It has the op's eager outputs as `expected`.
    arrays: Its tensors.
    size: The number of their elements.
    seconds: The CPU time of a call of the op or the reference, whichever is slower.
    given: The user's own case, of which this may be another size.
    reference_is_numpy: Whether the reference gave no tensor.
  """

  def __init__(self, subject: Subject, index: int, arguments: object) -> None:
    self.subject, self.index, self.reference_is_numpy = subject, index, False
    self.given = self
    self.sample = sample = _Sample(
      subject.op, index, arguments, subject.rtol, subject.atol
    )
    self.arrays = list(map(comparison.as_array, sample.tensors))
    self.size = sum(x.size for x in self.arrays)
    start = time.process_time()
    # The reference goes first, as a kernel may crash on shapes that do not fit.
    with sample.check("reference"):
      wanted = self._wanted(subject.reference) if subject.reference else None
    self.seconds = time.process_time() - start
    with sample.check("eager"):
      sample.expected = sample.call(sample.tensors)
      fail_on(comparison.input_change(self.arrays, sample.tensors))
    self.seconds = max(self.seconds, time.process_time() - start - self.seconds)
    if subject.reference:
      with sample.check("reference"):
        sample.compare(*sample.paired_with(wanted), "in the reference")

  def _wanted(self, reference: Callable[..., Any]) -> Any:
    # NumPy's sums of half types stall.
    halves = tf.float16, tf.bfloat16
    given = self.sample.arguments(
      x.astype(np.float32 if x.dtype in halves else x.dtype)
      for x in self.arrays
    )
    try:
      wanted = reference(*given.args, **given.kwargs)
    except Exception as error:
      given = self.sample.arguments(self.sample.tensors)
      try:
        wanted = reference(*given.args, **given.kwargs)
      except Exception:
        raise error from None
    parts = tf.nest.flatten(wanted, expand_composites=True)
    self.reference_is_numpy = not any(map(tf.is_tensor, parts))
    return wanted

  @property
  def label(self) -> str:
    """Its tensors' types and shapes."""
    return (
      ", ".join(f"{x.dtype.name}{list(x.shape)}" for x in self.sample.tensors)
      or "no input"
    )

  @property
  def arguments(self) -> Arguments:
    """Its arguments, with tensors."""
    return self.sample.arguments(self.sample.tensors)

  @property
  def is_plain(self) -> bool:
    """Whether it has no ragged, sparse or other composite argument."""
    given = [self.arguments.args, self.arguments.kwargs]
    return not any(
      isinstance(x, tf.__internal__.CompositeTensor)
      for x in tf.nest.flatten(given)
    )

  @property
  def kind(self) -> object:
    """A key that is equal for cases with the same types and attrs."""
    given = self.arguments
    parts = tf.nest.flatten([given.args, given.kwargs], expand_composites=True)
    return tuple(x.dtype if tf.is_tensor(x) else repr(x) for x in parts)

  def with_rows(self, batched: Sequence[int], rows: int) -> "Case":
    """Returns a case in which some tensors have random rows of their own.

    Repeating them in order would teach the branch predictor.
    """
    own = len(self.arrays[batched[0]])
    picks = np.random.default_rng(0).integers(own, size=rows)
    picks[-1] = picks[0]  # So that even a small probe shows if ties matter.
    tensors = (
      tf.constant(x[picks] if i in batched else x)
      for i, x in enumerate(self.arrays)
    )
    case = Case(self.subject, self.index, self.sample.arguments(tensors))
    case.given = self
    return case


def _batches(case: Case) -> Iterator[tuple[int, ...]]:
  """Yields the sets of tensors whose first axes may be one batch."""
  arrays = case.arrays
  for first in sorted(arrays, key=lambda x: -x.size):
    alike = [i for i, x in enumerate(arrays) if x.shape[:1] == first.shape[:1]]
    if first.ndim and first.size:
      yield tuple(alike)
      yield tuple(i for i in alike if arrays[i].ndim == first.ndim)


def _batched(case: Case) -> tuple[int, ...]:
  """Returns the tensors that can grow together. An output should grow with them."""
  found: tuple[int, ...] = ()
  for batched in dict.fromkeys(_batches(case)) if case.is_plain else ():
    try:
      probe = case.with_rows(batched, 3 + (len(case.arrays[batched[0]]) == 3))
    except AssertionError:
      continue
    pairs = zip(probe.sample.expected, case.sample.expected, strict=False)
    if any(a.shape != b.shape for a, b in pairs):
      return batched
    found = found or batched
  return found


def _resized(
  case: Case, sizes: Sequence[int], limit: float, left_out: list[str]
) -> Iterator[Case]:
  """Yields a case at each size, until a call takes more than `limit` seconds."""
  if not (batched := _batched(case)):
    left_out.append(
      f"Other sizes of {case.label}, as the op or the reference fails with another "
      "first axis. Give a sample for each size."
    )
    return
  own, last = len(case.arrays[batched[0]]), case
  row = sum(case.arrays[i].size for i in batched) / own
  for size in sorted(sizes):
    rows = math.ceil(size / row)
    while (grown := len(last.arrays[batched[0]])) != rows:
      if rows > grown and last.size > SIZES[1] / _NEAR and last.seconds > limit:
        left_out.append(
          f"Sizes above {last.label}, as a call of the op or the reference takes "
          f"{last.seconds:.2g} s there. Allow more seconds."
        )
        yield last
        return
      most = max(grown * _STEP, math.ceil(SIZES[0] / row))
      try:
        last = case.with_rows(batched, min(rows, most))
      except AssertionError as error:
        if is_wrong_result(error):
          raise
        left_out.append(f"Other sizes of {case.label}. {error}")
        yield last
        return
    yield last


def to_time(
  given: Sequence[Case],
  sizes: Sequence[int] | None,
  limit: float,
  left_out: list[str],
) -> Iterator[list[Case]]:
  """Yields the cases for each set of types and attrs, from the largest down."""
  kinds = collections.defaultdict(list)
  for case in [x for x in given if x.size] or given:
    kinds[case.kind].append(case)
  for cases in kinds.values():
    largest, wanted = max(cases, key=lambda x: x.size), sizes
    if wanted is None:
      cases = [x for x in cases if x.size * _NEAR >= SIZES[0]]
      wanted = [
        size
        for size in SIZES
        if not any(size / _NEAR <= x.size <= size * _NEAR for x in cases)
      ]
    elif wanted:
      cases = []
    cases += _resized(largest, wanted, limit, left_out) if wanted else ()
    unique = {x.label: x for x in cases or [largest]}
    yield sorted(unique.values(), key=lambda x: -x.size)
