"""`load_library` and its functions, beside `tf.load_op_library` and its own."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable

import tensorflow as tf
from tools.benchmarks import measure

import tf_opkit
from tf_opkit import _bundled

_PROGRAM = """
import sys, time, tensorflow
start = time.perf_counter()
import {package}
{package}.{load}(sys.argv[1])
print(time.perf_counter() - start)
"""


def _seconds(package: str, load: str, folder: str) -> float:
  command = [
    sys.executable,
    "-c",
    _PROGRAM.format(package=package, load=load),
    str(_bundled.path(folder)),
  ]
  # With bytecode, as an installed package has.
  env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
  return float(
    subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL)
  )


def _calls() -> None:
  # By a link's path, TensorFlow would find no ops in a library that is loaded.
  path = _bundled.path("examples/zero_out_3").resolve()
  ours = tf_opkit.load_library(path)
  pair = [x.zero_out_v3_zero_out for x in (ours, tf.load_op_library(str(path)))]
  x = tf.constant([1, 2])

  def trace(op: Callable[..., object]) -> None:
    with tf.Graph().as_default():
      y = tf.constant([1, 2])
      for _ in range(20):
        y = op(y, 1)

  ways: dict[str, Callable[..., object]] = {
    "A call, on a tensor": lambda op: op(x, 1),
    "A call, on a Python list": lambda op: op([1, 2], 1),
    "20 calls, in a graph": trace,
  }
  measure.table("An op's function")
  for work, call in ways.items():
    mine, theirs = (measure.timer(functools.partial(call, op)) for op in pair)
    measure.compare({work: mine}, "TensorFlow's generated one", theirs, 41)


def run() -> None:
  """Prints the tables. Each load is in a new process."""
  _calls()
  measure.table("Loading")
  for work, folder in [
    ("2 ops", "tutorial/add1"),
    ("107 ops", "fixtures/test_ops"),
  ]:
    measure.compare(
      {
        f"`load_library`, {work}": functools.partial(
          _seconds, "tf_opkit", "load_library", folder
        )
      },
      "`tf.load_op_library`",
      functools.partial(_seconds, "tensorflow", "load_op_library", folder),
      rounds=5,
    )
