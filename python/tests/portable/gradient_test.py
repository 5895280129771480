"""Declared gradients, sizes and batches in TensorFlow, with and without XLA."""

import functools
import re

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests.portable import expected, library
from tests.portable.expected import N, W, X, Z, close

ops = tf_opkit.load_library(library.path("everywhere"))
MODES = {
  "eager": lambda f: f,
  "function": lambda f: tf.function(f, autograph=False),
  "xla": lambda f: tf.function(f, autograph=False, jit_compile=True),
}


def old():
  return tf_opkit.load_library(library.with_a_partial_gradient())


def gradient(function):
  def of(x):
    with tf.GradientTape() as tape:
      tape.watch(x)
      y = function(x)
    return tape.gradient(y, x)

  return of


def forward(function, x):
  with tf.autodiff.ForwardAccumulator(
    x := tf.constant(x), tf.ones_like(x)
  ) as mode:
    return mode.jvp(function(x))


class GradientTest(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.enter_context(tf.device("CPU:0"))

  @parameterized.product(name=list(expected.CASES), mode=list(MODES))
  def test_values_and_gradients(self, name, mode):
    case, value, slope = expected.CASES[name]
    function, x = lambda x: case(ops, x, tf.constant), tf.constant(X)
    close(MODES[mode](function)(x), value)
    close(MODES[mode](gradient(function))(x), slope)
    close(gradient(MODES[mode](function))(x), slope)

  def test_each_order_that_is_declared_and_no_more(self):
    second, x = gradient(gradient(ops.cube)), tf.constant(X)
    close(second(x), 6 * X)
    close(forward(ops.cube, X), 3 * X**2)
    with self.assertRaisesRegex(LookupError, "CubeGradGrad"):
      gradient(second)(x)

  def test_unknown_ranks_and_sparse_gradients(self):
    rows = gradient(lambda x: tf.gather(ops.cube(x), [0, 0]))
    found = tf.function(rows, [tf.TensorSpec(None)], autograph=False)(X)
    close(found, 6 * X**2 * [[1], [0], [0]])

  def test_complex_numbers_as_tensorflows_own(self):
    def loss(scale):
      return gradient(lambda z: tf.abs(scale(z) + 1))(tf.constant(Z))

    close(loss(lambda z: ops.sums([z])[0]), loss(lambda z: (2 + 1j) * z))

  def test_no_gradient_makes_a_constant(self):
    self.assertIsNone(gradient(lambda w: ops.weigh(X, w, N).y)(tf.constant(W)))

  @parameterized.parameters(*MODES)
  def test_what_an_older_library_leaves_out_is_never_zero(self, mode):
    weigh, x, stop = old().old_weigh, tf.constant(X), tf.stop_gradient
    for compose in (
      lambda f: MODES[mode](gradient(f)),
      lambda f: gradient(MODES[mode](f)),
    ):
      for function, message in [
        (lambda w: weigh(X, w).y + w, "no gradient for w"),
        (lambda w: tf.cond(w[0, 0] > 0, lambda: weigh(X, w).y, lambda: weigh(w, w).y), "for w"),
        (lambda x: weigh(x, W).factor + x, "no gradient from factor"),
      ]:  # fmt: skip
        with self.assertRaisesRegex(LookupError, message):
          compose(function)(x)
      close(compose(lambda x: weigh(x, W).y)(x), W)
      close(compose(lambda x: weigh(x, stop(x)).y)(x), X)

  def test_forward_mode_takes_nothing_for_zero(self):
    for function, message in [
      (lambda w: old().old_weigh(X, w).y, "OldWeigh has no gradient for w"),
      (MODES["function"](lambda w: old().old_weigh(X, w).y + w), "for w"),
      (ops.windows, "WindowsGrad has no gradient"),
      (ops.turn, "Turn"),
    ]:
      with self.assertRaisesRegex(Exception, message):
        forward(function, W)

  @parameterized.product(sizes=[None, [None]], xla=[False, True])
  def test_a_gradient_of_the_wrong_shape_is_refused(self, sizes, xla):
    def of_bias(x, b):
      return tf.gradients(old().old_bias(x, b), b)[0]

    specs = [tf.TensorSpec(sizes)] * 2
    traced = tf.function(of_bias, specs, autograph=False, jit_compile=xla)
    close(traced(W[0], W[0]), [1, 1, 1, 1])
    with self.assertRaisesRegex(tf.errors.OpError, "b_grad_the_shape_of_b"):
      traced(W[0], W[0, :1])

  def test_a_gradient_whose_shape_is_sure_needs_no_check(self):
    def function(x):
      twice = functools.partial(ops.gains, n=[2], k=[1])
      return tf.cond(x[0] > 0, lambda: twice(x + 1), lambda: twice(twice(x)))

    specs = [tf.TensorSpec([None])]
    traced = tf.function(
      gradient(function), specs, autograph=False, jit_compile=True
    )
    close(traced(-W[0]), [4, 4, 4, 4])

  def test_a_saved_model_trains(self):
    model = tf.Module()
    model.f = tf.function(
      lambda x: ops.cube(x), [tf.TensorSpec(None)], autograph=False
    )
    tf.saved_model.save(model, folder := self.create_tempdir().full_path)
    close(gradient(tf.saved_model.load(folder).f)(tf.constant(X)), 3 * X**2)

  def test_an_elementwise_op_takes_a_whole_batch(self):
    found = tf.vectorized_map(
      lambda x: ops.sums([x, X[0]])[1], X, fallback_to_while_loop=False
    )
    close(found, 2 * (X + X[0]))
    close(
      tf.vectorized_map(ops.turn, X[:, None], warn=False), X.clip(0)[..., None]
    )

  @parameterized.parameters("signed", "bounds", "branch", "same", "value")
  def test_arithmetic_on_sizes(self, how):
    for a, b in np.random.default_rng(0).integers(0, 12, (20, 2)):
      self.assertLen(
        ops.formula(tf.zeros([a, b]), how), expected.formula(how, a, b)
      )

  def test_a_tensor_of_any_rank_has_all_its_sizes(self):
    for shape in [], [2, 3, 4, 5], [1] * 15 + [7]:
      self.assertAllEqual(ops.sizes(tf.zeros(shape)), shape[::-1])

  def test_a_graph_knows_what_it_can(self):
    def shape(function, *sizes):
      traced = tf.function(function, autograph=False)
      return traced.get_concrete_function(tf.TensorSpec(sizes)).output_shapes

    spread = shape(lambda x: ops.spread(x, [tf.shape(x)[0], 5], 2), None)
    self.assertEqual(spread.as_list(), [2, None, 5])
    self.assertEqual(shape(ops.turn, 3, None).as_list(), [None, 3])

  def test_a_constant_input_under_xla(self):
    from_shape = MODES["xla"](lambda x: ops.spread(x, tf.shape(x), 1))
    close(from_shape(X), X[None])
    with self.assertRaisesRegex(tf.errors.OpError, "constant"):
      MODES["xla"](lambda x: ops.spread(x, tf.cast(x[0], tf.int32), 1))(W)

  def test_a_mismatch_names_the_inputs(self):
    said = "(given x of shape [3, 4], w of shape [4], n of shape [3, 4])"
    with self.assertRaisesRegex(
      tf.errors.InvalidArgumentError, re.escape(said)
    ):
      ops.weigh(X, W[0], N)

  def test_attrs_pass_through_xla(self):
    for call, said in [
      (lambda x: ops.echo(x, type=tf.int32, **expected.ATTRS), expected.ECHO),
      (lambda x: ops.echo_more(x, types=[tf.int32], **expected.MORE_ATTRS), expected.MORE_ECHO),
    ]:  # fmt: skip
      with self.assertRaisesRegex(tf.errors.OpError, re.escape(said)):
        MODES["xla"](call)(X)

  def test_xla_keeps_state_and_shares_threads(self):
    which = MODES["xla"](ops.which)
    self.assertLen({float(which(X)[0, 0]) for _ in range(5)}, 1)
    counts = [
      len(set(MODES[x](ops.workers)(tf.zeros(64)).numpy())) for x in MODES
    ]
    self.assertLen({count > 1 for count in counts}, 1)


if __name__ == "__main__":
  tf.test.main()
