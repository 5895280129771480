"""Portable ops' GPU kernels in TensorFlow."""

import os

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tests.portable import expected, library
from tests.portable.expected import X, close
from tf_opkit import testing
from tf_opkit._toolchain import simulated

os.environ["OPKIT_CACHE"] = support.CACHE

SOURCE = """
#include "opkit/op.h"
template <typename T>
void Lift(opkit::Context& context, opkit::Input<T> x, opkit::Output<T> y) {
  context.ParallelFor(x.size(), OPKIT_LAMBDA([=](int64_t i) { y[i] = x[i] + 1; }));
}
void Plain(opkit::Context& context, opkit::Input<int> x, opkit::Output<int> y) {
  context.ParallelFor(x.size(), [=](int64_t i) { y[i] = x[i]; });
}
OPKIT_OP("Lift").Input("x: T").Output("y: T").Attr("T: {float, double, int32}")
    .Shape(opkit::Elementwise).Kernels(Lift<float>, Plain).OnGpu().Kernels(Lift<double>);
"""


class GpuTest(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    if not tf.config.list_physical_devices("GPU"):
      self.skipTest("there is no GPU")
    self.ops = tf_opkit.load_library(library.with_gpu_kernels())

  @parameterized.parameters(*expected.CASES)
  def test_values_and_gradients(self, name):
    case, value, slope = expected.CASES[name]
    for wrap in (lambda f: f), tf.function, tf.function(jit_compile=True):
      with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(X))
        y = wrap(lambda x: case(self.ops, x, tf.constant))(x)
      close(y, value)
      close(tape.gradient(y, x), slope)

  def test_each_kernel_matches_the_cpus(self):
    ops, random = self.ops, np.random.default_rng(0)
    shapes = [(0, 3), (1, 1), (7, 45), (3, 257)]
    for function, dtype in [
      (ops.cube, np.float16),
      (ops.cube, np.float64),
      (ops.turn, np.float32),
      (lambda x: ops.cube_grad(x, x, 2.0), np.float32),
      (
        lambda x: ops.spread(tf.pad(x, [[1, 0], [1, 0]]), tf.shape(x), 3),
        np.float32,
      ),
    ]:
      samples = [(random.normal(size=shape).astype(dtype),) for shape in shapes]
      self.assertIn("GPU", testing.check_op(function, samples, gradients=False))

  def test_a_type_with_no_gpu_kernel_runs_on_the_cpu(self):
    self.assertIn("GPU", self.ops.cube_grad(X, X, 1.0).device)
    self.assertIn(
      "CPU", self.ops.cube_grad(np.float64(1), np.float64(1), 1.0).device
    )

  def test_copts_reach_the_cpu_code(self):
    source = """
      #include "opkit/op.h"
      void Sign(opkit::Context& context, opkit::Input<float> x, opkit::Output<float> y) {
        const float has_sign = char(-1) < 0;
        context.ParallelFor(x.size(), OPKIT_LAMBDA([=](int64_t i) { y[i] = has_sign; }));
      }
      OPKIT_OP("CharHasSign").Input("x: float").Output("y: float").Kernels(Sign)
          .Shape(opkit::Elementwise).Doc("See https://example.com").OnGpu();
    """
    copts = ["-funsigned-char", "-Wa,--noexecstack", "-Wpedantic", "-Werror"]
    op = tf_opkit.load_inline(source, copts=copts).char_has_sign
    self.assertIn("GPU", op(1.0).device)
    with tf.device("CPU"):
      self.assertEqual(op(1.0), 0)

  def test_from_sources_with_an_edit_and_defects(self):
    for number in 1, 2:
      lift = tf_opkit.load_inline(SOURCE.replace("+ 1", f"+ {number}")).lift
      for dtype, device in (np.float32, "GPU"), (np.float64, "CPU"):
        close(y := lift(X.astype(dtype)), X + number)
        self.assertIn(device, y.device)
    with (
      tf.device("GPU:0"),
      self.assertRaisesRegex(tf.errors.InternalError, "needs an OPKIT_LAMBDA"),
    ):
      lift([1])
    if simulated.is_on():
      tf_opkit.load_inline(SOURCE.replace("x[i] + 1", "x[i + 1]"))
      with self.assertRaisesRegex(
        tf.errors.InternalError, r"\.cc:5.*[Oo]ut.of.bounds|(?s:\.cc:5.*past)"
      ):
        lift(X)


if __name__ == "__main__":
  tf.test.main()
