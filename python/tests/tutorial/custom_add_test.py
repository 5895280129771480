import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import calling
from tf_opkit import tutorial

MISMATCH = (
  r"a and b dimensions must match input dimensions.*\[1,2,3,4\].*\[1,2,4,3\]"
)


def output_shape(a, b):
  specs = tf.TensorSpec(a), tf.TensorSpec(b)
  return (
    tf.function(tutorial.custom_add).get_concrete_function(*specs).output_shapes
  )


class CustomAddTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.product(
    mode=calling.MODES, dtype=[np.float32, np.float64, np.int32]
  )
  def test_matches_numpy(self, mode, dtype):
    random = np.random.default_rng(0)
    for shape in [*random.integers(0, 6, (6, 4)), (3, 5, 7, 9973)]:
      a, b = random.integers(-(2**31), 2**31, (2, *shape)).astype(dtype)
      self.assertAllEqual(calling.run(mode, tutorial.custom_add, a, b), a + b)

  def test_adds_a_tensor_to_itself(self):
    doubled = calling.run(
      "function", lambda x: tutorial.custom_add(y := x * x, y), [[[[3.0]]]]
    )
    self.assertAllEqual(doubled, [[[[18.0]]]])

  @parameterized.parameters(*calling.MODES)
  def test_refuses_bad_shapes_when_run(self, mode):
    for a, b, message in [
      ((1, 2, 3, 4), (1, 2, 4, 3), MISMATCH),
      ((1, 1, 1, 1), (1, 1, 1, 2), "must match"),
      ((2, 2), (2, 2), r"must have rank 4, but a has shape \[2,2\]"),
      ((1, 1, 1, 1), (), "must have rank 4"),
    ]:
      with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
        calling.run(mode, tutorial.custom_add, np.ones(a), np.ones(b))

  def test_shape_function(self):
    self.assertEqual(
      output_shape([1, None, 3, None], [None, 2, 3, None]).as_list(),
      [1, 2, 3, None],
    )
    self.assertEqual(output_shape(None, None).rank, 4)
    with self.assertRaisesRegex(ValueError, MISMATCH):
      output_shape([1, 2, 3, 4], [1, 2, 4, 3])
    with self.assertRaisesRegex(ValueError, "must have rank 4"):
      output_shape([1], None)

  def test_gradient_matches_finite_differences(self):
    inputs = list(np.random.default_rng(0).normal(size=(2, 1, 2, 1, 3)))
    found, expected = tf.test.compute_gradient(
      lambda a, b: tutorial.custom_add(a, b) ** 2, inputs
    )
    self.assertAllClose(found, expected)

  def test_runs_on_the_gpu(self):
    calling.require_gpu()
    with tf.device("GPU:0"):
      total = tutorial.custom_add(tf.ones([2, 3, 4, 5]), tf.ones([2, 3, 4, 5]))
    self.assertIn("GPU:0", total.device)
    self.assertAllEqual(total, np.full([2, 3, 4, 5], 2))


if __name__ == "__main__":
  tf.test.main()
