"""Our differentiable ops do all that TensorFlow's own do."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import calling, support
from tf_opkit import testing, tutorial
from tf_opkit.examples import zero_out_grad_2, zero_out_op_2  # noqa: F401

ANY_SHAPES = [(), (2, 0), (2, 3)]
OPS = {
  "add1": (tutorial.add1, 1, ANY_SHAPES, lambda x: x + 1),
  "add1_grad": (tutorial.add1_grad, 1, [(3,)], lambda x: x),
  "custom_add": (tutorial.custom_add, 2, [(1, 0, 1, 1), (2, 1, 3, 2)], np.add),
  "zero_out": (zero_out_op_2.zero_out, 1, ANY_SHAPES, calling.keep_first),
  "zero_out2": (zero_out_op_2.zero_out2, 1, [(3,)], calling.keep_first),
  "zero_out3": (zero_out_op_2.zero_out3, 1, [(3,)], calling.keep_first),
}


class AsBuiltInsTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.parameters(*OPS)
  def test_passes_every_check(self, name):
    op, arity, shapes, reference = OPS[name]
    random = np.random.default_rng(0)
    cases = [
      *((shape, np.float32) for shape in shapes),
      (shapes[-1], np.float64),
      (shapes[-1], np.int32),
    ]
    samples = [
      tuple(np.asarray(random.normal(0, 9, shape), dtype) for _ in range(arity))
      for shape, dtype in cases
    ]
    self.assertContainsSubset(
      {"gradient", "XLA", "vectorized_map"},
      testing.check_op(op, samples, reference),
    )

  @parameterized.parameters(*OPS)
  def test_third_gradient_and_forward_mode_under_xla(self, name):
    op, arity, _, reference = OPS[name]

    @tf.function(jit_compile=True)
    def derivatives(x):
      y = op(*[x] * arity) ** 3
      for _ in range(3):
        (y,) = tf.gradients(y, x)
      with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as forward:
        z = op(*[x] * arity)
      return y, forward.jvp(z)

    x = np.ones([1, 1, 1, 2], np.float32)
    slope = reference(*[2 * x] * arity) - reference(*[x] * arity)
    self.assertAllClose(derivatives(x), (6 * slope**3, slope))

  def test_xla_with_a_size_known_only_when_run(self):
    zero_out = tf.function(
      lambda x: zero_out_op_2.zero_out(x[x > 0]), jit_compile=True
    )
    self.assertAllEqual(zero_out(tf.constant([-1.0, 2.0, 3.0])), [2, 0])

  def test_xla_refuses_what_the_kernel_does(self):
    add = tf.function(
      tutorial.custom_add,
      jit_compile=True,
      input_signature=[tf.TensorSpec(None)] * 2,
    )
    with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "must match"):
      add(tf.ones([1, 1, 1, 2]), tf.ones([1, 1, 1, 1]))

  @parameterized.parameters(
    "", "tf.ones([]) + 1", "tf.function(tf.cos, jit_compile=True)(0.0)"
  )
  def test_xla_in_any_load_order(self, first):
    output = support.in_new_process(f"""
        {first}
        from tf_opkit import tutorial
        print(tf.function(tutorial.add1, jit_compile=True)(tf.ones([1])).numpy())
        from tf_opkit.examples import zero_out_op_2
        print(tf.function(zero_out_op_2.zero_out, jit_compile=True)(tf.ones([2])).numpy())
    """)
    self.assertEqual(output, "[2.]\n[1. 0.]\n")


if __name__ == "__main__":
  tf.test.main()
