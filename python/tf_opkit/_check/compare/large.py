"""Repeats a sample at a size at which threads share a portable op's loops."""

import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._check.compare.sample import Sample, fail_on
from tf_opkit._check.core import comparison, tolerances
from tf_opkit._runtime.hosts import tensorflow_xla

_ELEMENTS, _SECONDS, _GROWTH, _REPEATS = 1 << 19, 0.02, 4, 3


def _calls_portable_op(sample: Sample) -> bool:
  names = []

  def note(name: str | bytes, *_: Any, **__: Any) -> None:
    names.append(tf.compat.as_str(name))

  with _tensorflow.op_callback(note):
    sample.call(sample.tensors)
  return any(map(tensorflow_xla.served, names))


def _size(tensor: tf.Tensor) -> int:
  return int(tensor.shape.num_elements())


def _largest(sample: Sample, grows: Sequence[bool]) -> list[tf.Tensor] | None:
  """Tiles some inputs along axis 0, for as long as a call is accepted and quick."""
  accepted = None
  while True:
    tensors = [
      tf.concat([x] * _GROWTH, 0) if wanted else x
      for x, wanted in zip(accepted or sample.tensors, grows, strict=True)
    ]
    start = time.thread_time()
    try:
      outputs = sample.call(tensors)
    except Exception:  # The function may check its arguments in any way.
      return accepted
    accepted, seconds = tensors, time.thread_time() - start
    if seconds > _SECONDS or max(map(_size, tensors + outputs)) >= _ELEMENTS:
      return accepted


def _tolerance(dtype: tf.DType, scale: float) -> tuple[float, float]:
  rtol, atol = tolerances.repeated(dtype, scale)
  return rtol, atol * max(1, scale)


def check(sample: Sample) -> None:
  """Raises AssertionError if equal calls on a longer input give different results."""
  main = max(sample.tensors, key=_size, default=None)
  if main is None or not (main.shape.rank and _size(main)):
    return
  with tf.device("CPU:0"):
    if not _calls_portable_op(sample):
      return
    alike = [x.shape[:1] == main.shape[:1] for x in sample.tensors]
    alone = [x is main for x in sample.tensors]
    if not (tensors := _largest(sample, alike) or _largest(sample, alone)):
      return
    first = list(map(comparison.as_array, sample.call(tensors)))
    for _ in range(_REPEATS):
      again = list(map(comparison.as_array, sample.call(tensors)))
      if text := comparison.difference(again, first, _tolerance, "before"):
        shapes = ", ".join(str(list(x.shape)) for x in tensors)
        fail_on(
          f"With its inputs tiled to {shapes}, equal calls differ. {text} Calls of "
          "one ParallelFor may share an element, and `opkit check` gives the lines. "
          "Add to shared elements with ParallelSum or opkit::AtomicAdd."
        )
