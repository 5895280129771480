"""What tests that call ops themselves share. `support` imports no TensorFlow."""

import os
import platform
import sys
import unittest

import numpy as np
import tensorflow as tf

MODES = ("eager", "function", "session")

# For portable ops. A new TensorFlow fails until opkit/private/c_api.h knows it.
HAS_THREADS = platform.machine() == "x86_64"
SEES_ATTRS = HAS_THREADS and not os.path.isdir(f"{sys.prefix}/conda-meta")
needs_attrs_in_shape_rules = unittest.skipUnless(
  SEES_ATTRS, "on this TensorFlow, rules see attrs only when the op runs"
)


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
