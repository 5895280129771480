"""Writes what users store, or reads it back. .ci/released runs each side.

Usage: stored_files.py (write | built | stripped | bundled | jax). The middle
three say what provides the ops. It writes with the release that is unpacked in source/.
stored_exports.py does the same for the other hosts.
"""

import glob
import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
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
  if os.path.exists("source/tf_ops/portable"):  # Into the same workspace.
    subprocess.check_call([*opkit, "new", "portable", "--portable"])
    os.rename("portable/portable", "my_ops/portable")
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
  if "nms" in stored and provider != "bundled":
    ops = tf_opkit.load_library(f"nms.{provider}.so")
    _check_padded(ops, tf.function(jit_compile=True), tf.constant)


def _check_padded(ops: Any, compiled: Any, tensor: Any) -> None:
  call = ops.examples_padded_non_max_suppression
  found = compiled(lambda x: call(tensor([_BOXES]), x, 3))(
    tensor([[4.0, 6, 5]])
  )
  assert np.asarray(found).tolist() == [[1, 2, -1]], found


if __name__ == "__main__":
  if sys.argv[1] == "write":
    _write()
  elif sys.argv[1] == "jax":
    jax = importlib.import_module("jax")
    library = importlib.import_module("tf_opkit.jax").load_library(
      "nms.built.so"
    )
    _check_padded(library, jax.jit, jax.numpy.array)
  else:
    _read(sys.argv[1])
