"""Exports from JAX to ONNX."""

import importlib
import importlib.util

import numpy as np
from absl.testing import absltest

from tests.portable.export import exported
from tests.portable.export.exported import LARGER, X

if importlib.util.find_spec("jax"):
  import jax

  import tf_opkit.jax

ANY = [["rows", "columns"]]


class JaxTest(exported.TestCase):
  needs = ("jax", "jax2onnx")

  def setUp(self):
    super().setUp()
    self.awkward, self.ops = map(tf_opkit.jax.load_library, exported.paths())

  def every_kind(self, x):
    return exported.every_kind(self.awkward, self.ops, x, x.shape)

  def test_a_jax2onnxs_own_function(self):  # First, as an export registers too.
    importlib.import_module("jax2onnx").to_onnx(
      lambda x: -self.ops.cube(x, k=2),
      [("n", 4)],
      return_mode="file",
      output_path=self.file,
    )
    (found,) = self.runner()(X).values()
    self.assert_close(found, -2 * X**3)

  def test_every_kind_of_attr_input_and_output(self):
    run = self.export(jax.jit(self.every_kind), X, shapes=ANY)
    self.assert_every_kind(run(x=LARGER), LARGER)

  def test_branches_in_a_loop(self):
    def step(state):
      i, y = state
      return i + 1, jax.lax.cond(
        i % 2 == 0,
        lambda: -self.awkward.shrink(y, by=4),
        lambda: self.awkward.acme_powers(y, count=2).powers[1],
      )

    @jax.jit
    def model(x, n):
      return jax.lax.while_loop(lambda state: state[0] < n, step, (0, x))[1]

    run = self.export(model, (X, np.int32(2)), shapes=[[None, 4], []])
    for n, y in enumerate([X, -X / 4, X**2 / 16, -(X**2) / 64]):
      self.assert_close(run(X, np.array(n, "int32"))["output"], y)

  def test_results_that_are_the_input_or_each_other(self):
    run = self.export(jax.jit(lambda x: (x, *[self.ops.cube(x)] * 2)), X)
    self.assert_close(np.stack(list(run(X).values())), [X, X**3, X**3])

  def test_a_gradient_and_a_batch(self):
    gradient = jax.grad(
      lambda x: self.ops.windows(self.ops.cube(x)[None]).sum()
    )
    run = self.export(jax.jit(jax.vmap(gradient)), jax.numpy.asarray(X))
    self.assert_close(run(X)["output"], 3 * X**2)


if __name__ == "__main__":
  absltest.main()
