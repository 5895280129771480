"""Portable ops in JAX, with no TensorFlow."""

import functools
import importlib.util
import os
import re
import sys

import numpy as np
from absl.testing import absltest, parameterized

import tf_opkit
import tf_opkit.jax
from tests import support
from tests.portable import expected, library
from tests.portable.expected import close

if HAS_JAX := importlib.util.find_spec("jax"):
  import jax
  from jax import numpy as jnp

  jax.config.update("jax_num_cpu_devices", 2)

X = np.arange(24, dtype=np.float32).reshape(2, 2, 6)
STRAY = """#include "opkit/op.h"
void Next(opkit::Input<float> x, opkit::Output<float> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i + 1];
}
OPKIT_OP("Next").Input("x: float").Output("y: float").Shape(opkit::Elementwise)
    .Kernels(Next);
"""


@absltest.skipUnless(HAS_JAX, "this Python lacks JAX")
class JaxTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.ops = tf_opkit.jax.load_library(library.path())

  @parameterized.parameters(False, True)
  def test_matches_numpy(self, jit):
    ops, windows = self.ops, X.reshape(2, 2, 2, 3)
    for function, wanted in [
      (lambda x: ops.times(x, k=3), 3 * X),
      (lambda x: ops.times(x[:0]), X[:0]),
      (lambda x: ops.times(jnp.tile(x, 20000)), 2 * np.tile(X, 20000)),
      (lambda x: ops.pool(x[0].T).tops, X[0].T[:, 1:]),
      (lambda x: ops.accumulate([x, x, x]), [X, 2 * X, 3 * X]),
      (lambda x: ops.total([x, jnp.arange(3)]), X.sum() + 3),
      (lambda x: ops.convert(x / 8, jnp.bfloat16).astype("f"), X / 8),
      (lambda x: ops.look_up([1, 0], values=(7, 8)), [8, 7]),
      (jax.vmap(ops.times, 2, 2), 2 * X),
      (jax.vmap(ops.flip), X[:, ::-1, ::-1]),
      (jax.vmap(lambda x: ops.pool(x, 3)), [windows.sum(3), windows.max(3)]),
      (jax.vmap(lambda x: ops.accumulate([x, X[0]])[1]), X + X[0]),
    ]:
      found = (jax.jit(function) if jit else function)(X)
      np.testing.assert_array_equal(found, wanted)

  def test_a_gradient_by_custom_vjp(self):
    times = jax.custom_vjp(triple := functools.partial(self.ops.times, k=3))
    times.defvjp(lambda x: (triple(x), None), lambda _, dy: (triple(dy),))
    gradient = jax.jit(jax.vmap(jax.grad(lambda x: (times(x) ** 2).sum())))
    np.testing.assert_array_equal(gradient(X), 18 * X)

  @parameterized.parameters(
    (lambda ops: ops.times(X, k=0).block_until_ready(), "Need k != 0"),
    (lambda ops: ops.pool(X), "Pool: x must have rank 2"),
    (
      lambda ops: ops.times(np.int32([1])),
      "x is of int32, and must be of float32",
    ),
    (
      lambda ops: ops.times(X, k="2"),
      "k is '2', and must be of the kind float",
    ),
    (
      lambda ops: jax.jit(ops.times)(X, 2.0),
      "k is an attr, so it cannot be traced",
    ),
    (lambda ops: ops.convert(X, jnp.int32), "no kernel for float32, int32"),
    (
      lambda _: tf_opkit.jax.load_library(library.path("everywhere")).steps(2),
      "jax_enable_x64",
    ),
    (lambda ops: ops.accumulate([]), "N"),
    (lambda ops: ops.count(), "JAX cannot run Count, as it is stateful"),
    (lambda ops: ops.fail([1]), "size of an output depends on the data"),
    (
      lambda _: tf_opkit.jax.load_library(sys.executable),
      "library|not portable",
    ),
  )
  def test_a_mistake_is_named(self, call, message):
    with self.assertRaisesRegex(Exception, message):
      call(self.ops)

  def test_needs_no_tensorflow(self):
    program = (
      "import sys; sys.modules['tensorflow'] = None; import tf_opkit.jax\n"
      "print(tf_opkit.jax.load_library(sys.argv[1]).times(2.0))\n"
      "assert 'libtensorflow' not in open('/proc/self/maps').read()"
    )
    self.assertEqual(library.python("-c", program, library.path()), "4.0\n")

  @parameterized.parameters(1, -1)
  def test_one_process_serves_both_in_either_order(self, order):
    if not importlib.util.find_spec("tensorflow"):
      self.skipTest("this Python lacks TensorFlow")
    loads = ["tf_opkit.jax.load_library", "tf.load_op_library"][::order]
    program = "import sys, tf_opkit.jax, tensorflow as tf\n" + "".join(
      f"print(float({load}(sys.argv[1]).times(2.0)))\n" for load in loads
    )
    self.assertEqual(
      library.python("-c", program, library.path()), "4.0\n4.0\n"
    )


@absltest.skipUnless(HAS_JAX, "this Python lacks JAX")
class EverywhereTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.ops = tf_opkit.jax.load_library(library.path("everywhere"))

  def function(self, name):
    return lambda x: expected.CASES[name][0](self.ops, x, jnp.asarray)

  @parameterized.parameters(*expected.CASES)
  def test_values_and_gradients(self, name):
    x, function = expected.X, self.function(name)
    _, value, slope = expected.CASES[name]
    gradient = jax.grad(lambda x: function(x).sum())
    for each, wanted in (function, value), (gradient, slope):
      close(each(x), wanted)
      close(jax.jit(each)(x), wanted)
      close(jax.vmap(each)(np.stack([x, x]))[1], wanted)
    looped = jax.grad(
      lambda x: jax.lax.map(jax.checkpoint(function), x[None]).sum()
    )
    close(looped(x), slope)

  def test_each_order_that_is_declared_and_no_more(self):
    second = jax.grad(jax.grad(self.ops.cube))
    self.assertEqual(second(2.0), 12)
    with self.assertRaisesRegex(
      NotImplementedError, "CubeGradGrad has no gradient"
    ):
      jax.grad(second)(2.0)

  def test_complex_numbers_as_jaxs_own(self):
    def gradient(scale):
      return jax.grad(lambda z: jnp.abs(scale(z) + 1).sum())(expected.Z)

    close(
      gradient(lambda z: self.ops.sums([z])[0]),
      gradient(lambda z: (2 + 1j) * z),
    )

  def test_what_is_not_declared_is_never_zero(self):
    ops, w = self.ops, expected.W
    old = tf_opkit.jax.load_library(library.with_a_partial_gradient())
    for function, message in [
      (lambda x: old.old_weigh(w, x).y, "no gradient for w"),
      (lambda x: old.old_weigh(x, w).factor, "no gradient from factor"),
      (ops.turn, "Turn has no gradient"),
    ]:
      with self.assertRaisesRegex(NotImplementedError, message):
        jax.jit(jax.grad(lambda x, f=function: f(x).sum()))(w)
      with self.assertRaisesRegex(TypeError, "has no forward mode"):
        jax.jvp(function, [w], [w])
    masked = jax.grad(
      lambda x: (x * jax.lax.stop_gradient(ops.turn(x).T)).sum()
    )
    close(masked(w), w)

  def exported(self, function, shape):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)
    made = jax.export.export(jax.jit(function))(spec)
    return jax.export.deserialize(made.serialize(vjp_order=1))

  @parameterized.parameters("cube", "lists", "constants")
  def test_export_with_a_symbolic_batch(self, name):
    call = self.exported(self.function(name), "batch, 4").call
    close(call(expected.X), expected.CASES[name][1])
    close(
      jax.grad(lambda x: call(x).sum())(expected.X), expected.CASES[name][2]
    )

  def test_an_export_runs_in_another_process(self):
    file = self.create_tempfile()
    file.write_bytes(self.exported(self.ops.windows, "a, 2 * b").serialize(1))
    program = (
      "import sys, jax, tf_opkit.jax; tf_opkit.jax.load_library(sys.argv[1])\n"
      "call = jax.export.deserialize(bytearray(open(sys.argv[2], 'rb').read())).call\n"
      "print(call(jax.numpy.ones((1, 6))))"
    )
    said = library.python(
      "-c", program, library.path("everywhere"), file.full_path
    )
    self.assertEqual(said, "[[2. 2. 2.]]\n")

  @parameterized.parameters("signed", "bounds")
  def test_arithmetic_on_symbols(self, how):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("a, b"), np.float32)
    call = jax.export.export(jax.jit(lambda x: self.ops.formula(x, how)))(
      spec
    ).call
    for a, b in np.random.default_rng(0).integers(1, 12, (8, 2)):
      self.assertLen(call(np.zeros((a, b), "f")), expected.formula(how, a, b))

  @parameterized.parameters("branch", "same", "value")
  def test_a_rule_that_needs_a_symbols_value_is_refused(self, how):
    with self.assertRaisesRegex(ValueError, "needs more of a symbolic size"):
      self.exported(lambda x: self.ops.formula(x, how), "a, b")

  @parameterized.parameters("Auto", "Explicit")
  def test_sharded_as_jaxs_own(self, kind):
    kinds, spec = (jax.sharding.AxisType[kind],), jax.sharding.PartitionSpec
    x, w = np.float32([1, 2, 3, 4]), np.float32([2, 3])

    def results(cube, add):
      def spread(function, out=None):
        ins = spec("d"), spec()
        return jax.shard_map(
          function, in_specs=ins, out_specs=spec("d") if out is None else out
        )

      total = spread(
        lambda x, w: jax.lax.psum(cube(add(x, w)).sum(), "d"), spec()
      )
      loop = spread(
        lambda x, _: jax.lax.fori_loop(0, 2, lambda _, y: cube(y), x)
      )
      whole = jax.grad(
        lambda x, _: jax.lax.fori_loop(0, 2, lambda _, y: cube(y), x).sum()
      )
      return [
        jax.jit(f)(x, w) for f in (total, jax.grad(total, (0, 1)), loop, whole)
      ]

    with jax.set_mesh(jax.make_mesh((2,), ("d",), axis_types=kinds)):
      x = jax.device_put(x, spec("d"))
      ours = results(self.ops.cube, lambda x, w: self.ops.sums([x, w])[1])
      jax.tree.map(
        close, ours, results(lambda x: x**3, lambda x, w: 2 * (x + w))
      )

  @parameterized.product(name=["cube", "windows"], kind=["Auto", "Explicit"])
  def test_a_sharded_batch_as_jaxs_own(self, name, kind):
    own = {"cube": lambda x: x**3, "windows": lambda x: x[:, ::2] + x[:, 1::2]}
    spec, kinds = (
      jax.sharding.PartitionSpec("d"),
      (jax.sharding.AxisType[kind],),
    )

    def results(op):
      def loss(w):
        return jax.vmap(lambda a: op(a @ w) ** 2)(x).sum()

      spread = jax.shard_map(jax.vmap(op), in_specs=spec, out_specs=spec)
      found = [jax.vmap(op)(x), jax.jit(jax.grad(loss))(jnp.eye(6)), spread(x)]
      return found, list(map(jax.typeof, found))

    with jax.set_mesh(jax.make_mesh((2,), ("d",), axis_types=kinds)):
      x = jax.device_put(X / 8, spec)
      found, wanted = results(getattr(self.ops, name)), results(own[name])
    jax.tree.map(close, found[0], wanted[0])
    self.assertEqual(found[1], wanted[1])

  def test_equal_calls_outside_jit_compile_once(self):
    batched = jax.vmap(self.ops.windows)
    calls = [batched, jax.grad(lambda x: batched(x).sum())]
    with jax.log_compiles():
      with self.assertLogs("jax"):
        for call in calls:
          call(X[:1])
      with self.assertNoLogs("jax"):
        for call in calls:
          call(X[:1])

  def test_attrs_that_only_compare_equal_are_not_mixed_up(self):
    x = jnp.ones(1)
    for f, said in (0.0, "<-3 0 "), (-0.0, "<-3 -0 "):
      with self.assertRaisesRegex(Exception, said):
        self.ops.echo(x, f=f).block_until_ready()
    self.ops.windows(jnp.ones([2, 2]), 1)
    with self.assertRaises(TypeError):
      self.ops.windows(jnp.ones([2, 2]), 1.0)

  def test_an_export_names_the_op_and_may_return_several_outputs(self):
    weigh = functools.partial(self.ops.weigh, w=expected.W, n=expected.N)
    made = self.exported(weigh, "3, 4")
    self.assertIn('"opkit::Weigh"', made.mlir_module())
    close(made.call(expected.X).twice, 2 * expected.N)

  def test_attrs_of_every_kind(self):
    for call, said in [
      (self.ops.echo, expected.DEFAULT_ECHO),
      (lambda x: self.ops.echo(x, type="int32", **expected.ATTRS), expected.ECHO),
      (lambda x: self.ops.echo_more(x, types=[jnp.int32], **expected.MORE_ATTRS), expected.MORE_ECHO),
    ]:  # fmt: skip
      with self.assertRaisesRegex(Exception, re.escape(said)):
        call(X).block_until_ready()

  def test_state_is_made_once_for_each_choice_of_attrs(self):
    found = [float(self.ops.which(1.0, key)) for key in (0, 1, 0, 1)]
    self.assertEqual(found, [found[0], found[0] + 1] * 2)

  def test_parallel_for_has_threads(self):
    if len(os.sched_getaffinity(0)) < 2:
      self.skipTest("there is one core")
    self.assertGreater(len(np.unique(self.ops.workers(np.zeros(64, "f")))), 1)

  def test_a_constant_input_must_be_static(self):
    with self.assertRaisesRegex(
      TypeError, "copies is a constant input, so it cannot be traced"
    ):
      jax.jit(lambda n: self.ops.spread(X, [1], n))(2)

  def test_opkit_debug_shows_the_kernels_line(self):
    folder = self.create_tempdir()
    folder.create_file("op.cc", STRAY)
    folder.create_file(
      "use.py",
      "import tf_opkit.jax\n"
      "ops = tf_opkit.jax.load_library(tf_opkit.build_library('op.cc', 'op.so'))\n"
      "print(ops.next([1.0, 2.0]))\n",
    )
    with self.assertRaisesRegex(
      AssertionError,
      r"(?s)index 2 is outside x.*use.py:3[^/]*:\n  op.cc:3, in Next",
    ):
      library.python(
        *("-m", "tf_opkit", "debug", "use.py"),
        folder=folder,
        OPKIT_CACHE=support.CACHE,
      )


if __name__ == "__main__":
  absltest.main()
