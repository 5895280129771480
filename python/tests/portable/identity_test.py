"""An op is known by its name: across builds, libraries, processes and exports."""

import functools
import importlib.util
import os
import pathlib
import shutil

from absl.testing import absltest, parameterized

import tf_opkit
from tests import support
from tests.portable import library

os.environ["OPKIT_CACHE"] = support.CACHE

SOURCE = """#include "opkit/op.h"
void Norm(opkit::Input<float> x, opkit::Output<float> y MORE_PARAMETERS) {
  float sum = 0;
  for (float value : x) sum += value;
  for (int64_t i = 0; i < x.size(); ++i) y[i] = GAIN * x[i] / sum;
}
OPKIT_OP("Norm").Input("x: float").Output("y: float") MORE_ATTRS
    .Shape(opkit::RULE).Kernels(Norm);
void Both(opkit::Input<float> x, opkit::Output<float> y, opkit::Output<float> z) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i], z[i] = -x[i];
}
OPKIT_OP(OTHER).Input("x: float").Output("y: float").Output("z: float")
    .Shape(opkit::Elementwise).Kernels(Both);
"""
FIRST = {
  "GAIN": "1",
  "RULE": "SameAsInput",
  "OTHER": '"Both"',
  "MORE_PARAMETERS": "",
  "MORE_ATTRS": "",
}
BUILDS = {
  "first": {},
  "batched": {"RULE": "Elementwise"},  # Wrongly so.
  "grown": {
    "GAIN": "gain",
    "OTHER": '"Another"',
    "MORE_PARAMETERS": ", float gain",
    "MORE_ATTRS": '.Attr("gain: float = 4")',
  },
  "typed": {
    "MORE_PARAMETERS": ", opkit::Type",
    "MORE_ATTRS": '.Attr("kind: type = DT_HALF")',
  },
}

START = {
  "jax": """
import jax, tf_opkit.jax as host
tensor, vmap, compiled = jax.numpy.array, jax.vmap, jax.jit
def save(f, x):
  pathlib.Path("model").write_bytes(jax.export.export(jax.jit(f))(x).serialize())
def restore():
  return jax.export.deserialize(bytearray(pathlib.Path("model").read_bytes())).call
""",
  "torch": """
import torch, tf_opkit.torch as host
tensor, vmap, compiled = torch.tensor, torch.vmap, torch.compile
def save(f, x):
  model = type("Model", (torch.nn.Module,), {"forward": lambda _, x: f(x)})()
  torch.export.save(torch.export.export(model, (x,)), "model.pt2")
def restore():
  return torch.export.load("model.pt2").module()
""",
}
COMMON = """
def load(build, path="ops.so"):
  return host.load_library(shutil.copy(f"{build}.so", path))
def say(function, *arguments):
  try:
    print(function(*arguments).tolist())
  except Exception as error:
    print(repr(error)[:2000])
x = tensor([[1.0, 3], [2, 2]])
rows = compiled(lambda x: vmap(ops.norm)(x))
"""
OF_ROWS, OF_ALL = "[[0.25, 0.75], [0.5, 0.5]]", "[[0.125, 0.375], [0.25, 0.25]]"


@functools.cache
def built(name):
  source = SOURCE
  for word, value in (FIRST | BUILDS[name]).items():
    source = source.replace(word, value)
  (file := library.folder() / f"{name}.cc").write_text(source)
  return tf_opkit.build_library(file, file.with_suffix(".so"))


NEEDS_TENSORFLOW = absltest.skipUnless(
  importlib.util.find_spec("tensorflow"), "this Python lacks TensorFlow"
)


class IdentityTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir())

  def lines(self, host, program):
    if not importlib.util.find_spec(host):
      self.skipTest(f"this Python lacks {host}")
    for name in BUILDS:
      shutil.copy(built(name), self.folder)
    return library.python(
      "-c",
      f"import pathlib, pickle, shutil, sys{START[host]}{COMMON}{program}",
      folder=self.folder,
      TORCHINDUCTOR_CACHE_DIR=str(self.folder / "inductor"),
      TORCHINDUCTOR_COMPILE_THREADS="1",
    ).splitlines()

  @parameterized.parameters(*START)
  def test_across_builds_and_processes(self, host):
    said = self.lines(
      host,
      """
ops = load("batched")
say(rows, x)
""",
    )
    self.assertEqual(said, [OF_ALL])

    # A new process must not take the first one's code from a cache on disk.
    said = self.lines(
      host,
      """
ops = load("first")
say(rows, x)
save(ops.norm, x)
pathlib.Path("pickle").write_bytes(pickle.dumps([ops.both, ops.both(x)]))
say(load, "batched", "other.so")
say(rows, x)
load("batched")
say(rows, x)
load("grown")
say(ops.norm, x[0])
say(ops.both, x)
load("first")
say(rows, x)
""",
    )
    self.assertEqual(said[0], OF_ROWS)
    self.assertRegex(
      said[1], "other.so has the op Norm, which is taken .* by .*/ops.so"
    )
    self.assertEqual(said[2:5], [OF_ROWS, OF_ALL, "[1.0, 3.0]"])
    self.assertIn("The latest build of its library has no both", said[5])
    self.assertEqual(said[6:], [OF_ROWS])

    said = self.lines(
      host,
      """
both, result = pickle.loads(pathlib.Path("pickle").read_bytes())
print(type(both(x)) is type(result), "tensorflow" in sys.modules)
""",
    )
    self.assertEqual(said, ["True False"])

    # The library has gained an op and an attr, has lost an op, and has moved.
    said = self.lines(host, 'load("grown", "moved.so")\nsay(restore(), x)')
    self.assertEqual(said, ["[[0.5, 1.5], [1.0, 1.0]]"])

  def test_a_traced_batch_does_not_outlive_elementwise(self):
    (said,) = self.lines(
      "torch",
      """
from torch.fx.experimental.proxy_tensor import make_fx
traced = make_fx(vmap(load("batched").norm))(x)
load("first")
say(traced, x)
""",
    )
    self.assertIn("Trace the model again", said)

  @NEEDS_TENSORFLOW
  def test_tensorflow_alone_refuses_a_taken_name_and_keeps_the_first(self):
    support.in_new_process(
      """
      ops = tf.load_op_library(first)
      try:
        tf.load_op_library(second)
      except tf.errors.OpError as error:
        assert "Norm is registered already" in error.message, error
      else:
        assert False
      assert ops.norm([1.0, 3]).numpy().tolist() == [0.25, 0.75]
      """,
      first=built("first"),
      second=built("grown"),
    )

  @parameterized.parameters(
    ("first", "batched", None),
    ("batched", "first", "Norm: it is no longer Elementwise"),
    ("first", "typed", r"Norm: exports from PyTorch call it as \(Tensor x\)"),
    ("first", "grown", "JAX and PyTorch: they no longer have Both"),
    ("first", "grown", "ONNX Runtime: it no longer has Both"),
  )
  @NEEDS_TENSORFLOW
  def test_diff_speaks_for_exports(self, old, new, message):
    said = support.opkit("diff", built(old), built(new), status=bool(message))
    self.assertRegex(said, message or "^NEW runs what was saved")
    self.assertEqual("exports from PyTorch" in said, new == "typed")


if __name__ == "__main__":
  absltest.main()
