"""ONNX Runtime beside TensorFlow: `check_op` and `benchmark_op`."""

import importlib.util
import os

import numpy as np
import tensorflow as tf
from absl.testing import absltest

import tf_opkit
from tests import support
from tests.portable import library
from tests.portable.expected import X
from tf_opkit import testing
from tf_opkit._check.compare import hosts

os.environ["OPKIT_CACHE"] = support.CACHE

# It adds BIAS where it is not run by TensorFlow.
BIASED = """
#include "opkit/op.h"
void Biased(opkit::Input<float> x, opkit::Output<float> y) {
  for (int64_t i = 0; i < x.size(); ++i)
    y[i] = x[i] + (opkit::internal::tf.Version ? 0 : BIAS);
}
OPKIT_OP("Biased").Input("x: float").Output("y: float").Shape(opkit::Elementwise).Kernels(Biased);
"""


class CheckOpTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    if not importlib.util.find_spec("onnxruntime"):
      self.skipTest("this Python lacks onnxruntime")
    # hosts_test.py tries the others, which are slow to start.
    only = {"onnxruntime": "ONNX Runtime"}
    self.enter_context(absltest.mock.patch.object(hosts, "_TITLES", only))

  def test_compares_what_onnx_runtime_can_run(self):
    ops = tf_opkit.load_library(library.path())
    for function, x, is_run in [
      (lambda x: ops.pool(ops.times(x, 3)), X, True),
      (ops.flip, tf.cast(X, tf.bfloat16), True),
      (lambda x: ops.convert(x, tf.float16), X, True),
      (ops.words, tf.constant("é\0  b"), True),
      (ops.flip, tf.constant([], tf.string), True),
      (ops.words, tf.constant(b"\xff"), False),
      (ops.flip, X.astype(np.complex64), False),
    ]:
      ran = testing.check_op(function, [(x,)], gradients=False)
      self.assertEqual("ONNX Runtime" in ran, is_run, x)

  def test_finds_a_difference_after_a_reload(self):
    source = self.create_tempfile("biased.cc", BIASED.replace("BIAS", "0"))
    biased = tf_opkit.load_sources(source.full_path, cuda=False).biased
    self.assertIn(
      "ONNX Runtime", testing.check_op(biased, [(X,)], gradients=False)
    )
    source.write_text(BIASED.replace("BIAS", "1"))
    biased = tf_opkit.load_sources(source.full_path, cuda=False).biased
    with self.assertRaisesRegex(
      AssertionError, "Biased in ONNX Runtime check failed"
    ):
      testing.check_op(biased, [(X,)], gradients=False)


class BenchmarkOpTest(absltest.TestCase):
  def test_times_the_op_beside_the_exported_reference(self):
    if not all(map(importlib.util.find_spec, ["onnxruntime", "tf2onnx"])):
      self.skipTest("this Python lacks onnxruntime or tf2onnx")
    pool = tf_opkit.load_library(library.path()).pool

    def reference(x):
      windows = np.reshape(x, (len(x), 2, 2))
      return np.sum(windows, 2), np.max(windows, 2)

    report = testing.benchmark_op(
      pool, [(X,)], reference, sizes=(), hosts=["onnxruntime"], seconds=0.2
    )
    found = [(x.host, x.passes, x.reference_mode) for x in report.rows]
    self.assertEqual(found, [("ONNX Runtime", "forward", "graph")], report)


if __name__ == "__main__":
  absltest.main()
