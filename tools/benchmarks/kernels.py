"""Our CPU kernels beside TensorFlow's own ops, as a program would call them."""

import ctypes
import functools
import itertools
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable

import numpy as np
import tensorflow as tf

# Generated functions, as ours are. Those of tf.raw_ops add a check of keywords.
from tensorflow.python.ops import gen_array_ops, gen_math_ops
from tools.benchmarks import measure

import tf_opkit
from tf_opkit import tutorial
from tf_opkit.examples import zero_out_op_2

_Op = Callable[..., tf.Tensor]
_LARGE = 16_000_000
_SIZES = (100_000, 1_000_000, _LARGE)
_ROUNDS = 21
_LIMIT = 3.0
# The inputs that take turns hold this much, so that none stays in the cache.
_ROTATED_BYTES = 512 << 20


def _cases() -> list[tuple[str, _Op, str, _Op]]:
  """Our op and its peer, each as a name and a function of two tensors."""
  one = tf.constant(1.0)
  return [
    (
      "Add1",
      lambda x, y: tutorial.add1(x),
      "`AddV2` with a scalar",
      lambda x, y: gen_math_ops.add_v2(x, one),
    ),
    (
      "CustomAdd",
      lambda x, y: tutorial.custom_add(x, y),
      "`AddV2`",
      lambda x, y: gen_math_ops.add_v2(x, y),
    ),
    (
      "ZeroOut",
      lambda x, y: zero_out_op_2.zero_out(x),
      "`ZerosLike`",
      lambda x, y: gen_array_ops.zeros_like(x),
    ),
  ]


def load_soft_clip(name: str, *options: str) -> _Op:
  """Builds the op that `opkit new` writes, under a name of one word."""
  checkout = pathlib.Path(__file__).resolve().parents[2]
  with tempfile.TemporaryDirectory() as home:
    project = pathlib.Path(home, "my_ops")
    subprocess.run(
      [
        sys.executable,
        "-m",
        "tf_opkit",
        "new",
        project,
        "--op",
        name,
        *options,
      ],
      cwd=home,
      env=os.environ | {"PYTHONPATH": str(checkout / "python")},
      stdout=subprocess.DEVNULL,
      check=True,
    )
    ops = tf_opkit.load_sources(
      sorted(project.glob("my_ops/*.cc")), include_dirs=[project, checkout]
    )
  op = getattr(ops, name.lower())
  return lambda x: op(x, limit=_LIMIT)


def _formula(x: tf.Tensor) -> tf.Tensor:
  return x / (1 + tf.abs(x) / _LIMIT)


def concrete(op: _Op, arity: int, size: int, xla: bool = False) -> _Op:
  """Returns an op as a concrete function of inputs from `timers`."""
  function = tf.function(op, autograph=False, jit_compile=xla)
  specs = [tf.TensorSpec([1, 1, 1, size])] * arity
  traced: _Op = function.get_concrete_function(*specs)
  return traced


def _chain(op: _Op, size: int) -> _Op:
  return concrete(lambda x, y: functools.reduce(op, [y] * 16, x), 2, size)


def timers(arity: int, size: int) -> Callable[[_Op], measure.Timer]:
  """Returns what times an op on new inputs, with a read of its whole output."""
  count = min(max(2, _ROTATED_BYTES // (4 * size * arity)), 2000)
  inputs = itertools.cycle(
    [
      [tf.random.uniform([1, 1, 1, size], -9, 9) for _ in range(arity)]
      for _ in range(count)
    ]
  )
  axes = tf.range(4)
  # The output is summed outside any function, or XLA would never write it.
  return lambda op: measure.timer(
    lambda: gen_math_ops._sum(op(*next(inputs)), axes)
  )


def _examples() -> None:
  measure.table("Kernels")
  for size in _SIZES:
    timer = timers(2, size)
    for name, ours, peer, theirs in _cases():
      work = f"{name}, {size:,} floats"
      measure.compare(
        {f"{work}, eager": timer(ours)}, peer, timer(theirs), _ROUNDS
      )
      measure.compare(
        {f"{work}, chain of 16": timer(_chain(ours, size))},
        peer,
        timer(_chain(theirs, size)),
        _ROUNDS,
      )
  # The largest size is apart, as huge pages decide it.
  medians = [ratio.median for ratio in measure.RESULTS["Kernels"].values()]
  largest = len(medians) - len(medians) // len(_SIZES)
  print(
    f"\nGeometric mean {statistics.geometric_mean(medians[:largest]):.2f}, and "
    f"{statistics.geometric_mean(medians[largest:]):.2f} on {_SIZES[-1]:,} floats; "
    f"worst {max(medians):.2f}."
  )

  measure.table("Kernels on one element")
  timer = timers(2, 1)
  for name, ours, peer, theirs in _cases():
    measure.compare(
      {f"{name}, eager": timer(ours)}, peer, timer(theirs), _ROUNDS
    )


def _bandwidth() -> None:
  measure.table("Bandwidth and growth")
  timer = timers(2, _LARGE)
  # How many tensors' worth of memory each op moves, with the sum of its output.
  for (name, ours, _, _), tensors in zip(_cases(), [3, 4, 2], strict=True):
    # memcpy moves each byte twice, between buffers that it has already touched.
    source, target = (
      np.ones(_LARGE * tensors // 2, np.float32) for _ in range(2)
    )
    copy = functools.partial(
      ctypes.memmove, target.ctypes.data, source.ctypes.data, source.nbytes
    )
    measure.compare(
      {f"{name}, {_LARGE:,} floats, eager": timer(ours)},
      "`memcpy` moving as much",
      measure.timer(copy),
    )
  measure.compare(
    {f"Add1, {10 * _LARGE:,} floats": timers(1, 10 * _LARGE)(tutorial.add1)},
    "a tenth as many",
    timers(1, _LARGE)(tutorial.add1),
    rounds=5,
  )


def _soft_clip() -> None:
  soft_clip = load_soft_clip("Clip")
  measure.table("SoftClip")
  for size in _SIZES:
    timer, work = timers(1, size), f"{size:,} floats"
    ours = timer(concrete(soft_clip, 1, size))
    # The call and the sum alone, which no kernel can get under.
    floor = timer(concrete(lambda x: x, 1, size))
    measure.compare(
      {f"SoftClip, {work}": ours, f"An empty function, {work}": floor},
      "the formula",
      timer(concrete(_formula, 1, size)),
      _ROUNDS,
    )
    measure.compare(
      {f"SoftClip, {work}, beside XLA": ours},
      "the formula, with XLA",
      timer(concrete(_formula, 1, size, xla=True)),
      _ROUNDS,
    )


def run() -> None:
  """Prints the tables."""
  # Grappler would fold a chain of the built-in ops into one.
  tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
  _examples()
  tf.config.optimizer.set_experimental_options(
    {"disable_meta_optimizer": False}
  )
  _bandwidth()
  _soft_clip()
