"""What several tests share."""

import atexit
import functools
import importlib.util
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap
import unittest

import numpy as np
import tensorflow as tf

# The root of the runfiles, or of the checkout.
ROOT = pathlib.Path(os.path.abspath(__file__)).parents[2]

# New processes leave the user's cache alone.
_CACHE = tempfile.TemporaryDirectory(dir=os.environ.get("TEST_TMPDIR"))
atexit.register(_CACHE.cleanup)

MODES = ("eager", "function", "session")


def run(mode, fn, *args):
  """Returns fn(*args) as NumPy values. Graphs know nothing of the shapes."""
  tensors = [tf.convert_to_tensor(arg) for arg in args]
  if mode == "session":
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
      inputs = [tf.compat.v1.placeholder(t.dtype) for t in tensors]
      feeds = {i: t.numpy() for i, t in zip(inputs, tensors, strict=True)}
      return session.run(fn(*inputs), feeds)
  if mode == "function":
    signature = [tf.TensorSpec(None, t.dtype) for t in tensors]
    fn = tf.function(fn, input_signature=signature, autograph=False)
  return tf.nest.map_structure(lambda t: t.numpy(), fn(*tensors))


def keep_first(x):
  """What ZeroOut should return."""
  return np.where(np.arange(x.size).reshape(x.shape) == 0, x, x.dtype.type(0))


def without_docs(op):
  """Returns a copy of an OpDef with no summary and no description."""
  bare = type(op).FromString(op.SerializeToString())
  bare.ClearField("summary")
  for part in (bare, *bare.input_arg, *bare.output_arg, *bare.attr):
    part.ClearField("description")
  return bare


def require_gpu():
  """Skips the test if there is no GPU, or fails it under --config=gpu."""
  if not tf.config.list_physical_devices("GPU"):
    if (
      os.environ.get("OPKIT_REQUIRE_GPU")
      and os.environ.get("CUDA_VISIBLE_DEVICES") != "-1"
    ):
      raise AssertionError(
        "--config=gpu was given, but TensorFlow sees no GPU."
      )
    raise unittest.SkipTest("TensorFlow sees no GPU")


@functools.cache
def _fork_server():
  server = subprocess.Popen(
    [sys.executable, ROOT / "python/tests/fork_server.py"],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    text=True,
  )
  atexit.register(server.communicate)
  return server


def in_new_process(code, *, env=None, status=0, **variables):
  """Runs `code` where TensorFlow is imported as `tf` and has done nothing yet.

  It sees no real GPU.
  Returns what it printed. Fails unless it exits with `status` within ten minutes.
  """
  request = {
    "code": textwrap.dedent(code),
    "env": {
      "CUDA_VISIBLE_DEVICES": "-1",
      "OPKIT_CACHE": _CACHE.name,
      **(env or {}),
    },
    "variables": variables,
  }
  server = _fork_server()
  print(json.dumps(request, default=str), file=server.stdin, flush=True)
  found, output, errors = json.loads(server.stdout.readline())
  if found != status:
    raise AssertionError(f"The process ended with {found}:\n{output}\n{errors}")
  return output + errors if status else output


def opkit(*arguments, folder=".", env=None, status=0):
  """Runs the `opkit` command in `folder`, and returns what it printed."""
  if not importlib.util.find_spec("click"):
    raise unittest.SkipTest("this Python lacks click")
  output = in_new_process(
    "import os, sys; os.chdir(folder); sys.argv[1:] = arguments; import tf_opkit.__main__",
    env=env,
    status=status,
    folder=folder,
    arguments=arguments,
  )
  assert "Traceback" not in output, output
  return output


def built(path):
  """Returns a file that only Bazel builds. Without Bazel, skips the test."""
  if (ROOT / "WORKSPACE").exists():
    raise unittest.SkipTest(
      f"{path} needs Bazel: use tools/bazel run //python:pytest"
    )
  return ROOT / path
