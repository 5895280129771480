"""SwiGLU and RMSNorm, against their formulas."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tf_opkit import testing
from tf_opkit.examples import rms_norm, swiglu


def swi_glu_formula(gate, up):
  return gate * tf.sigmoid(gate) * up


def rms_norm_formula(x, w):
  return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 1e-6) * w


CASES = {
  "swi_glu": (swiglu.swi_glu, swi_glu_formula, lambda shape: (shape, shape)),
  "rms_norm": (
    rms_norm.rms_norm,
    rms_norm_formula,
    lambda shape: (shape, shape[-1:]),
  ),
}
TOLERANCES = {tf.float32: 1e-5, tf.float16: 2e-3, tf.bfloat16: 2e-2}


def value_and_gradients(function, inputs, incoming):
  with tf.GradientTape() as tape:
    tape.watch(inputs)
    y = function(*inputs)
  return [y, *tape.gradient(y, inputs, incoming)]


class FusedOpsTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.product(name=list(CASES), dtype=list(TOLERANCES))
  def test_values_and_gradients(self, name, dtype):
    op, formula, shapes_for = CASES[name]
    random = np.random.default_rng(0)
    for shape in (5,), (0, 4), (3, 33), (2, 3, 100), (700, 512):
      given = [
        tf.cast(random.normal(size=x), dtype)
        for x in (*shapes_for(shape), shape)
      ]
      found = value_and_gradients(op, given[:2], given[2])
      with tf.device("CPU"):
        wide = [tf.cast(x, tf.float64) for x in given]
        wanted = value_and_gradients(formula, wide[:2], wide[2])
      for ours, exact in zip(found, wanted, strict=True):
        error = TOLERANCES[dtype] * np.abs(exact).max(initial=0)
        self.assertAllClose(np.float64(ours), exact, rtol=0, atol=error)

  @parameterized.parameters(*CASES)
  def test_check_op_passes(self, name):
    op, formula, shapes_for = CASES[name]
    random = np.random.default_rng(1)
    samples = [
      tuple(np.float32(random.normal(size=x)) for x in shapes_for(shape))
      for shape in [(2, 7), (2, 3, 5)]
    ]
    testing.check_op(op, samples, formula)

  def test_weights_of_another_length_are_refused(self):
    with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "w must fit"):
      rms_norm.rms_norm(tf.ones([2, 3]), tf.ones([4]))


if __name__ == "__main__":
  tf.test.main()
