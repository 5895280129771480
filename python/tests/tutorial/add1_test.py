from concurrent import futures

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import calling
from tf_opkit import tutorial


class Add1Test(tf.test.TestCase, parameterized.TestCase):
  @parameterized.product(
    mode=calling.MODES, dtype=[np.float32, np.float64, np.int32]
  )
  def test_matches_numpy(self, mode, dtype):
    random = np.random.default_rng(0)
    for shape in [(), (0,), (2, 0, 3), (7, 9), (1_000_003,)]:
      x = np.asarray(random.normal(0, 99, shape), dtype)
      self.assertAllEqual(calling.run(mode, tutorial.add1, x), x + dtype(1))
      self.assertAllEqual(calling.run(mode, tutorial.add1_grad, x), x)

  def test_huge_tensors_in_and_out_of_place(self):
    x = np.arange(9_000_001, dtype=np.int32)
    thrice = calling.run(
      "function", lambda x: tutorial.add1(tutorial.add1(tutorial.add1(x))), x
    )
    self.assertTrue(np.array_equal(thrice, x + 3))

  def test_more_callers_than_threads(self):
    def is_right(size):
      x = np.arange(size, dtype=np.int32)
      return np.array_equal(tutorial.add1(x), x + 1)

    # From the smallest size that is split, with last blocks of many lengths.
    sizes = [2**19 + extra for extra in range(0, 4200, 32)]
    with futures.ThreadPoolExecutor(16) as callers:
      self.assertTrue(all(callers.map(is_right, sizes)))

  def test_wraps_around(self):
    self.assertAllEqual(tutorial.add1([2**31 - 1]), [-(2**31)])

  def test_leaves_an_input_that_others_hold(self):
    def chain(x):
      shared = x * 2.0
      return shared, tutorial.add1(tutorial.add1(shared)), shared * 3.0

    self.assertAllEqual(calling.run("function", chain, [1.0]), [[2], [4], [6]])
    variable = tf.Variable([1.0])
    tf.function(lambda: tutorial.add1(variable))()
    self.assertAllEqual(variable, [1.0])

  def test_gradient_is_the_gradient_op(self):
    with tf.Graph().as_default():
      x = tf.constant(1.0)
      (gradient,) = tf.gradients(tutorial.add1(x), x)
    self.assertEqual(gradient.op.type, "Add1Grad")

  def test_second_and_forward_gradients(self):
    x = tf.constant(2.0)
    with tf.autodiff.ForwardAccumulator(x, 1.0) as forward:
      with tf.GradientTape() as tape:
        tape.watch(x)
        y = tutorial.add1(x) ** 3
      first = tape.gradient(y, x)
    self.assertAllClose(
      [first, forward.jvp(y), forward.jvp(first)], [27, 27, 18]
    )

  def test_has_docs(self):
    self.assertIn("Adds 1 to each element", tutorial.add1.__doc__)


if __name__ == "__main__":
  tf.test.main()
