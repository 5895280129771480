import time

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tf_opkit import testing
from tf_opkit._check.core import derivatives

X = np.float32([[0.3, -1.2, 2.0], [0.7, 1.1, -0.4]])

FUNCTIONS = {
  "sin": tf.sin,
  "exp": tf.exp,
  "steep": lambda x: tf.tanh(30 * x) + x,
  "offset": lambda x: 1000 + 3 * x,
  "tiny": lambda x: 1e-6 * x * x,
  "sum": lambda x: tf.reduce_sum(x * x),
  "softmax": tf.nn.softmax,
  "log": lambda x: tf.math.log(tf.abs(x)),
  "relu": lambda x: tf.nn.relu(tf.concat([x, x - x[0]], 0)),
  "cancelling": lambda x: (x + 100) - 100,
}


def with_gradient_times(factor, function):
  scaled = tf.custom_gradient(lambda x: (x, lambda gradient: factor * gradient))
  return lambda x: function(scaled(x))


def square_with(gradient):
  """Returns x * x, with gradient(x, dy) as its gradient function."""
  return tf.custom_gradient(lambda x: (x * x, lambda dy: gradient(x, dy)))


class CheckOpTest(tf.test.TestCase, parameterized.TestCase):
  def fails(self, pattern, *args, **kwargs):
    with self.assertRaisesRegex(AssertionError, pattern):
      testing.check_op(*args, **kwargs)

  def test_a_built_in_passes_every_check(self):
    ran = testing.check_op(
      tf.multiply, [(X, X), ([2.0], [3.0]), (2.0, 3.0)], np.multiply
    )
    self.assertEqual(
      ran - {"GPU"},
      {
        "reference",
        "tf.function",
        "gradient",
        "SavedModel",
        "XLA",
        "vectorized_map",
      },
    )

  def test_logs_no_warning(self):
    with self.assertNoLogs(tf.get_logger(), "WARNING"):
      for _ in range(3):
        testing.check_op(tf.sin, [(X,), (X[0],)], np.sin)

  def test_attrs_lists_strings_and_several_outputs(self):
    testing.check_op(tf.concat, [([X, X], 1)], np.concatenate)
    testing.check_op(lambda x: tf.split(x, 2), [(X,)], lambda x: np.split(x, 2))
    ran = testing.check_op(
      tf.strings.upper, [(["a", "b"],)], lambda _: ["A", "B"]
    )
    self.assertNoCommonElements(ran, {"XLA", "gradient"})

  @parameterized.parameters(*FUNCTIONS)
  def test_a_gradient_that_is_one_percent_off(self, name):
    random = np.random.default_rng(0)
    for scale in (1, 1, 1, 0.01, 10):
      x = tf.constant(random.normal(0, scale, 5), tf.float32)
      if name == "softmax" and scale == 10:
        continue  # Saturated: float32 cannot tell.

      def check(factor, x=x):
        function = with_gradient_times(factor, FUNCTIONS[name])
        return derivatives.check(lambda inputs: [function(*inputs)], [x])

      self.assertTrue(check(1.0))
      if name != "cancelling":
        for factor in (0.99, 1.01):
          with self.assertRaisesRegex(
            AssertionError, "finite differences give"
          ):
            check(factor)

  def test_names_the_check_and_the_sample(self):
    self.fails(
      r"reference check failed on sample 1 \(float32\[2, 3\]\)",
      tf.abs,
      [([1.0],), (X,)],
      lambda x: x,
    )
    self.fails("reference check.*shape", tf.abs, [([1.0, 1.0],)], lambda x: 1.0)
    self.fails("gradient check", with_gradient_times(1.01, tf.sin), [(X,)])
    self.fails(
      "tf.function check",
      lambda x: x + tf.cast(tf.executing_eagerly(), x.dtype),
      [(X,)],
    )
    self.fails("unknown sizes", lambda x: x * x.shape[0], [(X,)])
    self.fails(
      "(?s)eager check.*broken",
      lambda x: tf.debugging.check_numerics(x / 0, "broken"),
      [(X,)],
    )

  def test_a_missing_gradient(self):
    def without(x):
      return tf.raw_ops.NextAfter(x1=tf.stop_gradient(x), x2=X)

    with self.assertWarnsRegex(UserWarning, "Gradients were not checked"):
      self.assertNotIn("gradient", testing.check_op(without, [(X,)]))
    self.fails("gradient check", without, [(X,)], gradients=True)

  @parameterized.parameters(tf.float16, tf.bfloat16, tf.complex64)
  def test_gradients_of_half_and_complex_types(self, dtype):
    x = tf.cast(X + 0.5j if dtype.is_complex else X, dtype)

    def check(factor):
      function = with_gradient_times(factor, tf.sin)
      return derivatives.check(lambda inputs: [function(*inputs)], [x])

    self.assertTrue(check(1.0))
    with self.assertRaisesRegex(AssertionError, "finite differences give"):
      check(4.0)

  @parameterized.parameters(
    ("With unknown sizes", lambda x, dy: tf.reshape(2 * x * dy, x.shape)),
    ("With unknown ranks", lambda x, dy: 2 * x * dy * (len(x.shape) > 0)),
    ("In a tf.function", lambda x, dy: 2 * x.numpy() * dy),
    ("second derivative", lambda x, dy: 2 * tf.stop_gradient(x) * dy + 0 * x),
    (
      "IndexedSlices arrives.* is wrong",
      lambda x, dy: 2 * x * getattr(dy, "values", dy),
    ),
    ("IndexedSlices.*convert_to_tensor.* fails", lambda x, dy: 2 * x * dy[:]),
  )
  def test_a_gradient_that_is_right_only_in_eager_mode(self, pattern, gradient):
    self.fails(f"gradient check.*{pattern}", square_with(gradient), [(X,)])

  def test_a_gradient_that_needs_every_output(self):
    @tf.custom_gradient
    def both(x):
      return (x * 2, x * 3), lambda a, b: 2 * a + 3 * b * tf.sign(a)

    self.fails("only one output is used", both, [(X,)])

  def test_ragged_tensors(self):
    rows = tf.ragged.constant([[1.0, 2.0], [], [3.0]])
    ran = testing.check_op(tf.square, [(rows,)], lambda _: [[1, 4], [], [9]])
    self.assertContainsSubset({"gradient", "SavedModel"}, ran)
    self.fails("reference", tf.square, [(rows,)], lambda _: [[1], [4], [9]])
    wrong = with_gradient_times(2.0, tf.sin)
    self.fails(
      "gradient check", lambda x: tf.ragged.map_flat_values(wrong, x), [(rows,)]
    )

  def test_sparse_tensors(self):
    dense = np.maximum(X, 0)
    samples = [(tf.sparse.from_dense(dense),)]
    testing.check_op(tf.sparse.transpose, samples, lambda _: dense.T)
    self.fails("reference", tf.sparse.transpose, samples, lambda _: -dense.T)

  def test_nests_and_keyword_arguments(self):
    def scale(parts, *, by=1):
      return {"sum": (parts["a"] + parts["b"][0]) * by}

    parts = {"a": X, "b": [X + 1]}
    samples = [testing.Arguments(parts, by=3), {"parts": parts}]
    self.assertIn("gradient", testing.check_op(scale, samples, scale))
    self.fails("reference", scale, samples, lambda parts, by=1: scale(parts))

  def test_required_gradients_cannot_be_skipped(self):
    self.fails("no sample has real", tf.abs, [([1, 2],)], gradients=True)

  def test_calls_that_share_scratch_memory(self):
    scratch = []

    def copy(x):
      if not tf.executing_eagerly():
        return x + 0
      scratch[:] = [x]
      time.sleep(0.002)
      return scratch[0] + 0

    self.fails("threads check", copy, [(X,)])

  def test_bad_samples(self):
    with self.assertRaisesRegex(ValueError, "at least one"):
      testing.check_op(tf.abs, [])
    with self.assertRaisesRegex(TypeError, "tuple of arguments"):
      testing.check_op(tf.abs, [X])


if __name__ == "__main__":
  tf.test.main()
