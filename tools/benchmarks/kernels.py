"""Our CPU kernels beside TensorFlow's own, and beside memcpy."""

import ctypes
import functools
import statistics
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tools.benchmarks import measure

from tf_opkit import tutorial
from tf_opkit.examples import zero_out_op_2

_Op = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
_LARGE = 16_000_000


def _cases() -> list[tuple[str, _Op, str, _Op, int]]:
  """Our op, its peer, and how many tensors' worth of memory ours moves."""
  one = tf.constant(1.0)
  add, zeros = tf.raw_ops.AddV2, tf.raw_ops.ZerosLike
  return [
    (
      "Add1",
      lambda x, y: tutorial.add1(x),
      "`AddV2` with a scalar",
      lambda x, y: add(x=x, y=one),
      2,
    ),
    (
      "CustomAdd",
      lambda x, y: tutorial.custom_add(x, y),
      "`AddV2`",
      lambda x, y: add(x=x, y=y),
      3,
    ),
    (
      "ZeroOut",
      lambda x, y: zero_out_op_2.zero_out(x),
      "`ZerosLike`",
      lambda x, y: zeros(x=x),
      1,
    ),
  ]


def _timer(op: _Op, size: int, chain: int = 0) -> measure.Timer:
  x, y = tf.random.normal([1, 1, 1, size]), tf.random.normal([1, 1, 1, size])
  if chain:
    function = tf.function(
      lambda x, y: functools.reduce(op, [y] * chain, x), autograph=False
    )
    return measure.timer(
      functools.partial(function.get_concrete_function(x, y), x, y)
    )
  return measure.timer(functools.partial(op, x, y))


def run() -> None:
  """Prints the tables."""
  # Grappler would fold a chain of the built-in ops into one.
  tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
  measure.table("Kernels")
  for name, ours, peer, theirs, _ in _cases():
    for size in (100_000, 1_000_000, _LARGE):
      for mode, chain in [("eager", 0), ("chain of 16", 16)]:
        work = f"{name}, {size:,} floats, {mode}"
        measure.compare(
          {work: _timer(ours, size, chain)}, peer, _timer(theirs, size, chain)
        )
  medians = [ratio.median for ratio in measure.RESULTS["Kernels"].values()]
  print(
    f"\nGeometric mean {statistics.geometric_mean(medians):.2f}; "
    f"worst {max(medians):.2f}."
  )

  measure.table("Kernels on one element")
  for name, ours, peer, theirs, _ in _cases():
    measure.compare(
      {f"{name}, eager": _timer(ours, 1)}, peer, _timer(theirs, 1), rounds=21
    )

  measure.table("Bandwidth and growth")
  for name, ours, _, _, tensors in _cases():
    # memcpy moves each byte twice, between buffers that it has already touched.
    source, target = (
      np.ones(_LARGE * tensors // 2, np.float32) for _ in range(2)
    )
    copy = functools.partial(
      ctypes.memmove, target.ctypes.data, source.ctypes.data, source.nbytes
    )
    work = f"{name}, {_LARGE:,} floats, eager"
    measure.compare(
      {work: _timer(ours, _LARGE)},
      "`memcpy` moving as much",
      measure.timer(copy),
    )
  add1 = _cases()[0][1]
  measure.compare(
    {"Add1, 160,000,000 floats": _timer(add1, 10 * _LARGE)},
    "a tenth as many",
    _timer(add1, _LARGE),
    rounds=5,
  )
  tf.config.optimizer.set_experimental_options(
    {"disable_meta_optimizer": False}
  )
