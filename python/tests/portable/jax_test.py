"""Portable ops in JAX, with no TensorFlow."""

import functools
import importlib.util
import os
import pathlib
import subprocess
import sys

import numpy as np
from absl.testing import absltest, parameterized

import tf_opkit
import tf_opkit.jax
from tests import pages
from tests.portable import library

if HAS_JAX := importlib.util.find_spec("jax"):
  import jax
  from jax import numpy as jnp

X = np.arange(24, dtype=np.float32).reshape(2, 2, 6)


@absltest.skipUnless(HAS_JAX, "this Python lacks JAX")
class JaxTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.ops = tf_opkit.jax.load_library(library.path())

  def python(self, *arguments, folder=None, **env):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **env}
    result = subprocess.run(
      [sys.executable, *arguments],
      cwd=folder,
      env=env,
      capture_output=True,
      text=True,
      check=False,
    )
    self.assertEqual(result.returncode, 0, result.stderr)
    return result.stdout

  @parameterized.parameters(False, True)
  def test_matches_numpy(self, jit):
    ops, windows = self.ops, X.reshape(2, 2, 2, 3)
    for function, expected in [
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
      np.testing.assert_array_equal(found, expected)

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
    (lambda ops: ops.convert(X, np.float64), "jax_enable_x64"),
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
    self.assertEqual(self.python("-c", program, library.path()), "4.0\n")

  @parameterized.parameters(1, -1)
  def test_one_process_serves_both_in_either_order(self, order):
    loads = ["tf_opkit.jax.load_library", "tf.load_op_library"][::order]
    program = "import sys, tf_opkit.jax, tensorflow as tf\n" + "".join(
      f"print(float({load}(sys.argv[1]).times(2.0)))\n" for load in loads
    )
    self.assertEqual(self.python("-c", program, library.path()), "4.0\n4.0\n")

  def test_the_docs_layer_trains_on_both_back_ends(self):
    folder = pathlib.Path(self.create_tempdir())
    pages.write_files(folder, "first-op.md", "portable.md")
    tf_opkit.build_library(folder / "scale.cc", folder / "scale_ops.so")
    for backend in "jax", "tensorflow":
      said = self.python("train.py", folder=folder, KERAS_BACKEND=backend)
      self.assertEqual(said, f"{backend} 1.5\n")


if __name__ == "__main__":
  absltest.main()
