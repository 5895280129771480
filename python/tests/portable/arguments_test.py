"""Each host, and each way of calling there, takes and refuses the same arguments."""

import importlib
import importlib.util
import re

import numpy as np
from absl.testing import absltest, parameterized

import tf_opkit
from tests.portable import library
from tests.portable.expected import X, close


class TensorFlow:
  def __init__(self):
    self.tf = tf = importlib.import_module("tensorflow")
    self.ops, self.tensor = (
      tf_opkit.load_library(library.path("everywhere")),
      tf.constant,
    )
    self.compiled = lambda f: tf.function(f, autograph=False, jit_compile=True)
    self.batched = lambda f: lambda x: tf.vectorized_map(f, x, warn=False)

  def gradient(self, function, x):
    with self.tf.GradientTape() as tape:
      tape.watch(x)
      y = function(x)
    return tape.gradient(y, x)


class Jax:
  def __init__(self):
    self.jax = jax = importlib.import_module("jax")
    self.ops, self.tensor = load("jax"), jax.numpy.asarray
    self.compiled, self.batched = jax.jit, jax.vmap

  def gradient(self, function, x):
    return self.jax.grad(lambda x: function(x).sum())(x)


class Torch:
  def __init__(self):
    self.torch = torch = importlib.import_module("torch")
    self.ops, self.tensor, self.batched = (
      load("torch"),
      torch.tensor,
      torch.vmap,
    )

  def compiled(self, function):
    self.torch.compiler.reset()
    return self.torch.compile(function, backend="eager")

  def gradient(self, function, x):
    return self.torch.autograd.grad(function(x.requires_grad_()).sum(), x)[0]


def load(host):
  module = importlib.import_module(f"tf_opkit.{host}")
  return module.load_library(library.path("everywhere"))


HOSTS = {"tensorflow": TensorFlow, "jax": Jax, "torch": Torch}
TAKEN = [
  (lambda ops, x: ops.cube(x, 2), 2 * X**3),
  (lambda ops, x: ops.cube(x, k=None), X**3),
  (lambda ops, x: ops.cube(x, k=np.float64(0.5)), X**3 / 2),
  (lambda ops, x: ops.sums((x, x))[1], 4 * X),
  (lambda ops, x: x * ops.weigh(x[0, 0], 2.0, 3).y, 6 * X * X[0, 0]),
  (lambda ops, x: ops.gains(x, (2,), k=(1, 0.5)), X * [2, 1, 2, 1]),
  (lambda ops, x: ops.gains(x, [3], k=range(1, 3)), X * [3, 6, 3, 6]),
  (lambda ops, x: ops.gains(x, [1], k=np.float32([2])), 2 * X),
]
REFUSED = [
  (lambda ops, x: ops.cube(None), "Cube: x is or holds None, and no input is optional"),
  (lambda ops, x: ops.sums([x, None]), "Sums: xs is or holds None"),
  (lambda ops, x: ops.sums(x), "must be a list of tensors"),
  (lambda ops, x: ops.cube(x, k="2"), "Cube: k is '2', and must be of the kind float"),
  (lambda ops, x: ops.cube(x, k=x[0, 0]), "Cube: k is an attr, so it cannot be traced or be a tensor"),
  (lambda ops, x: ops.gains(x, [1], [x[0, 0]]), "Gains: k is an attr, so it cannot"),
  (lambda ops, x: ops.gains(x, [1], 2.0), "Gains: k is 2.0, and must be of the kind list(float)"),
  (lambda ops, x: ops.windows(x, 2.5), "Windows: width is 2.5, and must be of the kind int"),
  (lambda ops, x: ops.windows(x, 0), "Windows: width is 0, and must be at least 1"),
  (lambda ops, x: ops.echo(x, b=1), "Echo: b is 1, and must be of the kind bool"),
  (lambda ops, x: ops.echo(x, strings="ab"), "Echo: strings is 'ab', and must be of the kind list(string)"),
  (lambda ops, x: ops.formula(x, "other"), "Formula: how is 'other', and must be one of 'signed', "),
  (lambda ops, x: ops.weigh(x, x, x), "Weigh: n is of float32, and must be of int32"),
]  # fmt: skip


@parameterized.parameters(*HOSTS)
class ArgumentsTest(parameterized.TestCase):
  def host(self, name):
    if not importlib.util.find_spec(name):
      self.skipTest(f"this Python lacks {name}")
    return HOSTS[name]()

  def ways(self, host, call):
    def function(x):
      return call(host.ops, x)

    x = host.tensor(X)
    return {
      "eager": lambda: function(x),
      "compiled": lambda: host.compiled(function)(x),
      "batched": lambda: host.batched(function)(x[None])[0],
    }

  def test_takes(self, name):
    host = self.host(name)
    for index, (call, wanted) in enumerate(TAKEN):
      for way, run in self.ways(host, call).items():
        with self.subTest(index=index, way=way):
          close(run(), wanted)

  def test_refuses(self, name):
    host = self.host(name)
    for call, message in REFUSED:
      for way, run in self.ways(host, call).items():
        with (
          self.subTest(message, way=way),
          self.assertRaisesRegex(Exception, re.escape(message)),
        ):
          run()

  def test_a_list_that_changes_later_leaves_the_gradient_alone(self, name):
    host = self.host(name)

    def function(x):
      n, k = [2], [3.0]
      y = host.ops.gains(x, n, k)
      n[0], k[0] = 5, 7.0
      return host.ops.gains(y, n, k)

    close(host.gradient(function, host.tensor(X)), 0 * X + 210)

  def test_a_python_number_has_32_bits_or_the_declared_type(self, name):
    ops = self.host(name).ops
    self.assertEqual(np.asarray(ops.cube(2.0)).dtype, np.float32)
    close(ops.weigh(1, 2, 3).y, 6)
    with self.assertRaisesRegex(Exception, "int32"):
      ops.cube(2)

  def test_a_float_attr_has_32_bits(self, name):
    host = self.host(name)
    with self.assertRaisesRegex(Exception, "<-3 inf "):
      np.asarray(host.ops.echo(host.tensor(X), f=1e300))


if __name__ == "__main__":
  absltest.main()
