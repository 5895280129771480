"""Ops that declare a batch, in each host's map and on a sharded batch."""

import importlib.util
import os

import numpy as np
from absl.testing import absltest, parameterized

import tf_opkit
import tf_opkit.jax
import tf_opkit.torch
from tests import support
from tests.portable import library

os.environ["OPKIT_CACHE"] = support.CACHE

if HAS_JAX := importlib.util.find_spec("jax"):
  import jax

  jax.config.update("jax_num_cpu_devices", 4)
if HAS_TENSORFLOW := importlib.util.find_spec("tensorflow"):
  import tensorflow as tf
if HAS_TORCH := importlib.util.find_spec("torch"):
  import torch

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0.5, 1, (4, 2, 3)).astype(np.float32)
WS = RANDOM.uniform(0.5, 1, (4, 3)).astype(np.float32)
W = WS[0]


def leaves(value):
  is_nest = isinstance(value, list | tuple)
  return [x for item in value for x in leaves(item)] if is_nest else [value]


def close(found, wanted):
  for a, b in zip(leaves(found), leaves(wanted), strict=True):
    a, b = (x.detach() if hasattr(x, "detach") else x for x in (a, b))
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5, strict=True)


def formula(x, w, total=lambda x: x.sum(-1)):
  return x * w * total(x)[..., None], total(x)


# By name: a program of `f`, its arguments, and how many kernel calls it may make.
def programs(vmap, grad):
  return {
    "rows": (lambda f: vmap(f, (0, None)), (X, W), 1),
    "nested": (lambda f: vmap(vmap(f, (0, None)), (0, None)), (X, W), 1),
    "weights": (lambda f: vmap(f, (0, 0)), (X, WS), 4),
    "only_weights": (lambda f: vmap(f, (None, 0)), (X, WS), 4),
    "grad_of_map": (lambda f: grad(vmap(f, (0, None)), (0, 1)), (X, W), 2),
    "grad_of_map_of_weights": (lambda f: grad(vmap(f, (0, 0)), (0, 1)), (X, WS), 8),
    "map_of_x_grad": (lambda f: vmap(grad(f, (0,)), (0, None)), (X, W), 2),
    "map_of_both_grads": (lambda f: vmap(grad(f, (0, 1)), (0, None)), (X, W), 6),
    "map_of_grad_of_map": (lambda f: vmap(grad(vmap(f, (0, None)), (1,)), (0, None)), (X, W), 6),
  }  # fmt: skip


PROGRAMS = list(programs(None, None))


class HostTests(metaclass=parameterized.TestGeneratorMetaclass):
  """A subclass has `ops`, `array`, `vmap`, `grad`, `own` and `modes`."""

  def calls(self):
    return [int(x) for x in self.ops.take_calls(self.array(W))]

  def prunes(self):
    return True

  def test_any_number_of_batch_axes(self):
    for x in X[0, 0], X[0], X, X[:0], X[:, :0]:
      found = self.ops.blend(self.array(x), self.array(W))
      close(tuple(found), formula(x, W))

  def test_a_wrong_shape_is_given_as_the_caller_has_it(self):
    x, w = self.array(X), self.array(W)
    for call, message in [
      (lambda: self.ops.blend(x[0, 0, 0], w), "x must have a rank of at least 1"),
      (lambda: self.vmap(self.ops.blend, (0, None))(w, w), "rank of at least 1"),
      (lambda: self.ops.blend(x, w[1:]), r"given x of shape \[4, ?2, ?3\]"),
      (lambda: self.ops.blend_grad(x, w, x, x[:, 0, 0]), "total_grad must have the batch axes"),
    ]:  # fmt: skip
      with self.assertRaisesRegex(Exception, message):
        call()

  @parameterized.parameters(*PROGRAMS)
  def test_a_map_loops_only_where_it_must(self, name):
    make, arguments, most = programs(self.vmap, self.grad)[name]
    arguments = list(map(self.array, arguments))
    wanted = make(self.own)(*arguments)
    for mode in self.modes:
      function = mode(make(lambda x, w: tuple(self.ops.blend(x, w))))
      self.calls()
      close(function(*arguments), wanted)
      if name == "map_of_x_grad" and not self.prunes():
        self.skipTest(
          "the simulated GPU turns off Grappler, which prunes a loop"
        )
      self.assertBetween(self.calls()[0], 1, most)


@absltest.skipUnless(HAS_TENSORFLOW, "this Python lacks TensorFlow")
class TensorFlowTest(HostTests, parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.ops = tf_opkit.load_library(library.path("batched"))
    cls.array, cls.modes = staticmethod(tf.constant), [tf.function]

  def prunes(self):
    options = tf.config.optimizer.get_experimental_options()
    return not options.get("disable_meta_optimizer")

  def own(self, x, w):
    return formula(x, w, lambda x: tf.reduce_sum(x, -1))

  def vmap(self, f, axes):
    def mapped(*given):
      rows = {i: x for i, x in enumerate(given) if axes[i] is not None}
      return tf.vectorized_map(
        lambda row: f(*(row.get(i, x) for i, x in enumerate(given))), rows
      )

    return mapped

  def grad(self, f, places):
    def gradient(*given):
      with tf.GradientTape() as tape:
        tape.watch(sources := [given[i] for i in places])
        loss = sum(tf.reduce_sum(y * y) for y in f(*given))
      return tape.gradient(loss, sources)

    return gradient

  def test_unknown_sizes_and_xla(self):
    def shapes(*shape):
      specs = tf.TensorSpec(*shape), tf.TensorSpec([3])
      function = tf.function(self.ops.blend).get_concrete_function(*specs)
      return [y.shape for y in function.outputs]

    self.assertEqual(str(shapes([4, None, None])), str([tf.TensorShape([4, None, 3]), tf.TensorShape([4, None])]))  # fmt: skip
    self.assertEqual([x.rank for x in shapes(None)], [None, None])
    make, arguments, _ = programs(self.vmap, self.grad)["grad_of_map"]
    compiled = tf.function(make(self.ops.blend), jit_compile=True)
    arguments = list(map(tf.constant, arguments))
    close(compiled(*arguments), make(self.own)(*arguments))


@absltest.skipUnless(HAS_TORCH, "this Python lacks PyTorch")
class TorchTest(HostTests, parameterized.TestCase):
  own, modes = staticmethod(formula), [lambda f: f]

  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.ops = tf_opkit.torch.load_library(library.path("batched"))
    cls.array, cls.vmap = map(staticmethod, (torch.tensor, torch.vmap))

  def grad(self, f, places):
    return torch.func.grad(lambda *x: sum((y * y).sum() for y in f(*x)), places)

  def test_eager_autograd_with_an_unused_output(self):
    def gradients(f, index):
      x, w = (torch.tensor(x, requires_grad=True) for x in (X, W))
      return torch.autograd.grad(
        f(x, w)[index].sum(), (x, w), materialize_grads=True
      )

    for index in 0, 1:
      close(gradients(self.ops.blend, index), gradients(formula, index))

  def test_a_misshapen_gradient_is_an_error(self):
    with self.assertRaisesRegex(ValueError, "MisshapenGrad gave x_grad as"):
      self.ops.misshapen(torch.tensor(W, requires_grad=True)).sum().backward()

  def test_one_graph_serves_every_batch(self):
    compiled = torch.compile(
      self.ops.blend, fullgraph=True, dynamic=True, backend="aot_eager"
    )
    compiled(torch.ones(5, 6, 3), torch.ones(3))
    with torch.compiler.set_stance("fail_on_recompile"):
      found = compiled(torch.tensor(X), torch.tensor(W))
    close(tuple(found), formula(X, W))


@absltest.skipUnless(HAS_JAX, "this Python lacks JAX")
class JaxTest(HostTests, parameterized.TestCase):
  own = staticmethod(formula)

  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.ops = tf_opkit.jax.load_library(library.path("batched"))
    cls.array, cls.vmap = map(staticmethod, (jax.numpy.array, jax.vmap))
    cls.modes = [lambda f: f, jax.jit]

  def grad(self, f, places):
    return jax.grad(lambda *x: sum((y * y).sum() for y in f(*x)), places)

  def calls(self):
    with jax.set_mesh(jax.make_mesh((1,), ("one",))):
      return super().calls()

  def mesh(self, kind):
    if jax.device_count() < 4:
      self.skipTest("another test file has given JAX fewer devices")
    return jax.make_mesh((2, 2), ("a", "b"), (jax.sharding.AxisType[kind],) * 2)

  @parameterized.product(
    [
      {"spec": ["a"], "rows": 4},
      {"spec": [("b", "a")], "rows": 2},
      {"spec": ["b", "a"], "rows": 2},
      {"spec": [None, "b"], "rows": 4},
    ],
    kind=["Auto", "Explicit"],
  )
  def test_a_sharded_batch_is_not_gathered(self, spec, rows, kind):
    def functions(f):
      mapped = jax.vmap(f, (0, None))
      return f, self.grad(f, (0, 1)), self.grad(mapped, (0, 1))

    ours = functions(lambda x, w: tuple(self.ops.blend(x, w)))
    with jax.set_mesh(self.mesh(kind)):
      x = jax.device_put(X, jax.P(*spec))
      for function, own in zip(ours, functions(formula), strict=True):
        compiled = jax.jit(function).lower(x, W).compile()
        self.assertNotIn("all-gather", compiled.as_text())
        self.calls()
        close(found := compiled(x, W), wanted := jax.jit(own)(x, W))
        self.assertEqual(self.calls()[1], rows)
        self.assertEqual(*(list(map(jax.typeof, y)) for y in (found, wanted)))

  def test_only_the_axes_of_an_item_are_gathered(self):
    sharding = jax.NamedSharding(self.mesh("Auto"), jax.P("a", "b"))
    x = jax.device_put(X[..., 0], sharding)
    self.calls()
    close(tuple(self.ops.blend(x, W[:2])), formula(X[..., 0], W[:2]))
    self.assertEqual(self.calls()[1], 2)
    close(self.ops.squared(x), X[..., 0] ** 2)
    self.assertEqual(self.calls()[1], 2)

  def test_an_uneven_split(self):
    sharding = jax.NamedSharding(self.mesh("Auto"), jax.P("a"))

    def run(f):
      gradient = self.grad(lambda x, w: f(x[:3], w), (0, 1))
      return jax.jit(gradient)(jax.device_put(X, sharding), W)

    close(run(self.ops.blend), run(formula))

  def test_in_shard_map_a_scan_and_a_checkpoint(self):
    def run(f):
      def twice(x, w):
        step = jax.checkpoint(lambda x, _: jax.vmap(f, (0, None))(x / 2, w)[:2])
        return jax.lax.scan(step, x, length=2)[:1]

      spread = jax.shard_map(twice, in_specs=(jax.P("a"), jax.P()), out_specs=jax.P("a"))  # fmt: skip
      x = jax.device_put(X, jax.P("a"))
      return jax.jit(spread)(x, W), jax.jit(self.grad(spread, (0, 1)))(x, W)

    with jax.set_mesh(self.mesh("Explicit")):
      close(run(self.ops.blend), run(formula))

  def test_an_export_for_several_devices_and_any_batch(self):
    mesh, function = self.mesh("Auto"), self.grad(self.ops.blend, (0, 1))
    spec = jax.ShapeDtypeStruct(
      jax.export.symbolic_shape("2 * a, b, 3"),
      X.dtype,
      sharding=jax.NamedSharding(mesh.abstract_mesh, jax.P("a")),
    )
    saved = jax.export.export(jax.jit(function))(spec, W)
    x = jax.device_put(X, jax.NamedSharding(mesh, jax.P("a")))
    close(saved.call(x, W), self.grad(formula, (0, 1))(X, W))


if __name__ == "__main__":
  absltest.main()
