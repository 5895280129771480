"""`load_library` and its functions, beside `tf.load_op_library` and its own."""

import functools
import os
import pathlib
import subprocess
import sys
import tempfile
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
_KERNEL = """#include "opkit/op.h"
void Copy(opkit::Input<float> x, opkit::Output<float> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i];
}
"""
_OP = """OPKIT_OP("Copy{}").Input("x: float").Output("y: float")
    .Shape(opkit::Elementwise).Kernels(Copy);
"""


def _many_ops(folder: str) -> pathlib.Path:
  """Builds a portable library of 500 ops."""
  source = pathlib.Path(folder, "many.cc")
  source.write_text(_KERNEL + "".join(map(_OP.format, range(500))))
  return tf_opkit.build_library(source, source.with_suffix(".so"))


def _seconds(package: str, load: str, library: pathlib.Path) -> float:
  command = [
    sys.executable,
    "-c",
    _PROGRAM.format(package=package, load=load),
    str(library),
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


def _loading(work: str, library: pathlib.Path) -> None:
  ours = functools.partial(_seconds, "tf_opkit", "load_library", library)
  theirs = functools.partial(_seconds, "tensorflow", "load_op_library", library)
  measure.compare(
    {f"`load_library`, {work}": ours}, "`tf.load_op_library`", theirs, rounds=5
  )


def run() -> None:
  """Prints the tables. Each load is in a new process."""
  _calls()
  measure.table("Loading")
  _loading("2 ops", _bundled.path("tutorial/add1"))
  _loading("107 ops", _bundled.path("fixtures/test_ops"))
  with tempfile.TemporaryDirectory() as folder:
    _loading("500 portable ops", _many_ops(folder))
