"""The portable SoftClip of `opkit new` beside the classic one: builds and calls."""

import functools
import pathlib
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable

import tensorflow as tf
from tools.benchmarks import kernels, measure
from tools.benchmarks import project as projects

_Op = Callable[..., tf.Tensor]
_SOURCE = "portable/portable/soft_clip.cc"
_CHAIN = 1000
_ROUNDS = 41

_FIRST_RESULT = f"""\
import time, tensorflow
start = time.perf_counter()
import tf_opkit
tf_opkit.load_sources({_SOURCE!r}).soft_clip([1.0]).numpy()
print(time.perf_counter() - start)
"""

_FIRST_UNDER_XLA = f"""\
import time, tensorflow as tf, tf_opkit
op = tf_opkit.load_sources({_SOURCE!r}).soft_clip
start = time.perf_counter()
tf.function(op, jit_compile=True)(tf.ones([1])).numpy()
print(time.perf_counter() - start)
"""


def _builds() -> None:
  with tempfile.TemporaryDirectory() as home:
    project = projects.Project(pathlib.Path(home))
    project.add_small_op()
    opkit = functools.partial(project.run, sys.executable, "-m", "tf_opkit")
    opkit("new", "portable", "--portable")
    flags = opkit("config", "--portable", "--cxxflags", "--ldflags")[1]
    line = ["g++", _SOURCE, "-o", "portable.so", *shlex.split(flags)]

    def cold(program: str) -> float:
      shutil.rmtree(f"{home}/cache", ignore_errors=True)
      return project.python(program)

    measure.table("Building a portable op")
    measure.compare(
      {
        "Compiling and linking": lambda: project.run(*line)[0],
        "From an empty cache to a result": lambda: cold(_FIRST_RESULT),
        "Its first call under XLA": lambda: cold(_FIRST_UNDER_XLA),
      },
      "the g++ line of TensorFlow's guide",
      project.after_edit(project.guide),
      rounds=5,
      warm_up=False,
    )


def _chain(op: _Op) -> _Op:
  return lambda x: functools.reduce(lambda y, _: op(y), range(_CHAIN), x)


def _calls() -> None:
  ops = (
    kernels.load_soft_clip("Portable", "--portable"),
    kernels.load_soft_clip("Classic"),
  )
  measure.table("Calling a portable op")
  for size in 1, 1_000_000, 16_000_000:
    timer, work = (
      kernels.timers(1, size),
      f"{size:,} float{'s' if size > 1 else ''}",
    )
    ways = {"eager": ops}
    if size == 1:
      ours, theirs = (kernels.concrete(_chain(op), 1, size) for op in ops)
      ways[f"chain of {_CHAIN:,}"] = ours, theirs
    for way, (ours, theirs) in ways.items():
      measure.compare(
        {f"{work}, {way}": timer(ours)},
        "the classic op",
        timer(theirs),
        _ROUNDS,
      )


def run() -> None:
  """Prints the tables."""
  _builds()
  _calls()
