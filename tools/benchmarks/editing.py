"""How soon an edit gives its result in a running process, and what reloads cost."""

import contextlib
import functools
import io
import os
import pathlib
import re
import sys
import tempfile
import time
import types
from unittest import mock

import tensorflow as tf
from tools.benchmarks import measure
from tools.benchmarks import project as projects

import tf_opkit
from tf_opkit._reload import reloading

_RELOADS = 200
_NEW_PROCESS = (
  "import tensorflow as tf; tf.load_op_library('./guide.so').small(1)"
)


def _megabytes() -> float:
  """What builds of the op map. Resident memory drifts by more than that."""
  maps = pathlib.Path("/proc/self/maps").read_text("utf-8")
  spans = re.findall(r"(?m)^(\w+)-(\w+) .*small\.so", maps)
  return sum(int(end, 16) - int(start, 16) for start, end in spans) / 1e6


def _load(source: pathlib.Path) -> types.ModuleType:
  with contextlib.redirect_stderr(io.StringIO()):  # Each reload prints a line.
    return tf_opkit.load_sources(source)


def _edit(project: projects.Project, source: pathlib.Path) -> measure.Timer:
  return project.after_edit(measure.timer(lambda: _load(source).small(1), 0))


def _edits(project: projects.Project, source: pathlib.Path) -> None:
  reloads, load = [], reloading.load

  def timed_load(path: str, origin: object, kin: frozenset[str]) -> object:
    start = time.perf_counter()
    module = load(path, origin, kin)
    reloads.append(time.perf_counter() - start)
    return module

  def restart() -> float:
    return project.guide() + project.run(sys.executable, "-c", _NEW_PROCESS)[0]

  ours = _edit(project, source)
  ours()
  measure.table("Editing")
  with mock.patch.object(reloading, "load", timed_load):
    measure.compare(
      {"From an edit to its result": ours},
      "the guide's g++ line, and a new process",
      project.after_edit(restart),
      rounds=5,
      warm_up=False,
    )
  print(
    f"\nReloading takes {min(reloads):.3f} to {max(reloads):.3f} s of that."
  )


def _many_reloads(project: projects.Project, source: pathlib.Path) -> None:
  twin = source.with_name("twin.cc")
  twin.write_text(source.read_text("ascii").replace("Small", "Twin"), "ascii")
  x = tf.constant([1])
  ops = _load(source).small, _load(twin).twin
  texts = []
  for _ in range(2):
    _edit(project, source)()
    texts.append(source.read_bytes())
  before = _megabytes()
  for turn in range(_RELOADS):  # Each is loaded anew, though the cache has it.
    source.write_bytes(texts[turn % 2])
    _load(source).small(1)
  grown = _megabytes() - before
  measure.table(f"After {_RELOADS} reloads")
  traced = [tf.function(op).get_concrete_function(x) for op in ops]
  for way, pair in {"eager": ops, "in a function": traced}.items():
    ours, theirs = (measure.timer(functools.partial(op, x)) for op in pair)
    measure.compare(
      {f"A call, {way}": ours}, "its twin, loaded once", theirs, 21
    )
  print(f"\nEach keeps {grown / _RELOADS * 1e3:.0f} KB mapped.")


def run() -> None:
  """Prints the tables."""
  with (
    tempfile.TemporaryDirectory() as home,
    mock.patch.dict(os.environ, OPKIT_CACHE=f"{home}/cache"),
  ):
    project = projects.Project(pathlib.Path(home))
    project.add_small_op()
    source = project.folder / "small/small.cc"
    _edits(project, source)
    _many_reloads(project, source)
