import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import calling
from tf_opkit.examples import (
  zero_out_grad_2,  # noqa: F401
  zero_out_op_1,
  zero_out_op_2,
  zero_out_op_3,
)

VERSION_2 = (
  zero_out_op_2.zero_out,
  zero_out_op_2.zero_out2,
  zero_out_op_2.zero_out3,
)
ALL = (zero_out_op_1.zero_out, *VERSION_2, zero_out_op_3.zero_out)


class ZeroOutTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.product(zero_out=ALL, mode=calling.MODES)
  def test_keeps_the_first_element(self, zero_out, mode):
    self.assertAllEqual(
      calling.run(mode, zero_out, [5, 4, 3, 2, 1]), [5, 0, 0, 0, 0]
    )

  @parameterized.parameters(*ALL[:-1])
  def test_matches_numpy_at_any_shape(self, zero_out):
    random = np.random.default_rng(0)
    shapes = [random.integers(0, 6, rank) for rank in list(range(6)) * 5]
    for shape in [*shapes, [1_000_003], [9_000_001]]:
      x = np.asarray(random.integers(1, 99, shape, np.int32))
      self.assertAllEqual(zero_out(x), calling.keep_first(x))

  @parameterized.parameters(*ALL)
  def test_keeps_the_static_shape(self, zero_out):
    graph = tf.function(zero_out).get_concrete_function(
      tf.TensorSpec([None, 3], tf.int32)
    )
    self.assertEqual(graph.output_shapes.as_list(), [None, 3])

  def test_third_registration_has_every_real_type(self):
    for name in [
      "float16",
      "bfloat16",
      "float32",
      "float64",
      "int8",
      "int16",
      "int32",
      "int64",
      "uint8",
      "uint16",
      "uint32",
      "uint64",
    ]:
      x = tf.cast([[7, 8], [9, 1]], name)
      self.assertAllEqual(
        zero_out_op_2.zero_out3(x), tf.cast([[7, 0], [0, 0]], name)
      )

  def test_reuses_a_buffer_without_losing_the_first_element(self):
    zeroed = calling.run(
      "function", lambda x: zero_out_op_2.zero_out(x * x), [3.0, 4.0]
    )
    self.assertAllEqual(zeroed, [9.0, 0.0])

  @parameterized.product(zero_out=VERSION_2, shape=[(), (0,), (3,), (2, 3, 2)])
  def test_first_and_second_gradients(self, zero_out, shape):
    x = tf.fill(shape, 2.0)
    with tf.GradientTape() as outer:
      outer.watch(x)
      with tf.GradientTape() as inner:
        inner.watch(x)
        y = zero_out(x) ** 3
      first = inner.gradient(y, x)
    self.assertAllClose(first, calling.keep_first(np.full(shape, 12.0)))
    self.assertAllClose(
      outer.gradient(first, x), calling.keep_first(np.full(shape, 12.0))
    )

  @parameterized.parameters(*calling.MODES)
  def test_preserve_index(self, mode):
    def zero_out(index, x):
      return calling.run(
        mode, lambda x: zero_out_op_3.zero_out(x, index), np.int32(x)
      )

    self.assertAllEqual(zero_out(3, [5, 4, 3, 2, 1]), [0, 0, 0, 2, 0])
    self.assertAllEqual(zero_out(2, [[5, 4], [3, 2]]), [[0, 0], [3, 0]])
    for index, x, message in [
      (-1, [1], "Need preserve_index >= 0, got -1"),
      (2, [1, 2], "preserve_index out of range: got 2, but the input has 2"),
      (2**32, [1, 2], "preserve_index out of range"),
      (0, [], "preserve_index out of range"),
    ]:
      with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
        zero_out(index, x)


if __name__ == "__main__":
  tf.test.main()
