"""Writes what users store, or reads it back. .ci/released runs each side.

Usage: stored_files.py (write | built | stripped | bundled). The last three say what
provides the ops. It writes with the release that is unpacked in source/.
"""

import glob
import importlib
import os
import subprocess
import sys
from collections.abc import Callable

import tensorflow as tf

import tf_opkit

_BOXES = [[0.0, 0, 2, 2], [0, 0, 2, 2], [5, 5, 6, 6]]
# For each example: its module, a call of its op, and the result.
_EXAMPLES: dict[str, tuple[str, Callable[..., object], list[int]]] = {
  "zero_out_3": (
    "zero_out_op_3",
    lambda ops, x: ops.zero_out_v3_zero_out(tf.cast(x, tf.int32), 1),
    [0, 6, 0],
  ),
  "nms": (
    "nms",
    lambda ops, x: ops.examples_non_max_suppression(_BOXES, x),
    [1, 2],
  ),
}


def _write() -> None:
  opkit = [sys.executable, "-m", "tf_opkit"]
  subprocess.check_call([*opkit, "new", "my_ops"])
  for name in _EXAMPLES:
    if sources := glob.glob(f"source/tf_ops/examples/{name}/*.cc"):
      built = f"{name}.built.so"
      subprocess.check_call([*opkit, "build", *sources, "-o", built])
      subprocess.check_call(["strip", built, "-o", f"{name}.stripped.so"])
      _save_model(name, tf_opkit.load_library(built))


def _save_model(name: str, ops: object) -> None:
  model, call = tf.Module(), _EXAMPLES[name][1]
  model.f = tf.function(
    lambda x: call(ops, x), [tf.TensorSpec([3])], autograph=False
  )
  tf.saved_model.save(model, name)


def _read(provider: str) -> None:
  stored = [name for name in _EXAMPLES if os.path.exists(name)]
  assert stored
  for name in stored:
    module, _, expected = _EXAMPLES[name]
    if provider == "bundled":
      importlib.import_module(f"tf_opkit.examples.{module}")
    else:
      tf_opkit.load_library(f"{name}.{provider}.so")
    found = tf.saved_model.load(name).f([4.0, 6, 5]).numpy().tolist()
    assert found == expected, (name, found)


if __name__ == "__main__":
  if sys.argv[1] == "write":
    _write()
  else:
    _read(sys.argv[1])
