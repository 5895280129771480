"""What the tests of exports to ONNX share. It imports no framework."""

import functools
import importlib
import importlib.util
import os
import pathlib

import numpy as np
from absl.testing import parameterized

import tf_opkit
from tests import support
from tests.portable import library

os.environ["OPKIT_CACHE"] = support.CACHE
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SOURCE = pathlib.Path(os.path.abspath(__file__)).with_name("awkward.cc")
X = np.float32([[1, -2, 3, 4], [0.5, 6, -7, 8]])
LARGER = np.linspace(-1, 2, 30, dtype="float32").reshape(5, 6)

_GIVEN = {
  "f": -1.25,
  "body": 'é "x"',
  "maxval": -(2**40),
  "cond": False,
  "to": "int8",
  "shape": [2, None],
  "capacity": [],
  "value": [1.5, 2],
}
_DESCRIPTIONS = {
  "given": '-1.25 é "x" -1099511627776 0 int8 [2, ?] | | 1.5 2',
  "names": "names |  c d",
  "defaults": "0.5 a -3 1 float16 unknown | 7 |",
}


@functools.cache
def paths():
  """Returns two libraries."""
  tf_opkit.build_library(SOURCE, file := library.folder() / "awkward.so")
  return str(file), library.path("everywhere")


def every_kind(awkward, ops, x, shape):
  """Calls ops with every kind of attr, input and output. `shape` is that of x."""
  minus, powers = awkward.acme_powers(x, count=2)
  return {
    "given": awkward.describe(x, **_GIVEN),
    "defaults": awkward.describe(x),
    "names": awkward.names(x, ["", "c d"]),
    "shrunk": -awkward.shrink(x, by=0.5, T="int32"),
    "powers": minus + powers[1] + awkward.acme_powers(x, count=1)[1][0],
    "sums": ops.sums([x, x * 2])[1] + ops.sums([x])[0],
    "windows": ops.windows(ops.cube(x, k=2), width=2) + 1,
    "spread": ops.spread(x, [shape[0], 3], shape[1]),
    "fixed": ops.spread(x, [], 2),
  }


class TestCase(parameterized.TestCase):
  """Skips without the packages in `needs`."""

  needs = ()

  def setUp(self):
    super().setUp()
    for name in "onnx", "onnxruntime", *self.needs:
      if not importlib.util.find_spec(name):
        self.skipTest(f"this Python lacks {name}")
    self.folder = pathlib.Path(self.create_tempdir())
    self.file = self.folder / "model.onnx"

  def export(self, model, *arguments, **options):
    module = importlib.import_module("tf_opkit.onnx")
    module.export(model, self.file, *arguments, **options)
    self.assertEqual(os.listdir(self.folder), [self.file.name])
    return self.runner()

  def runner(self, *more):
    """Returns a function from the export's inputs to its outputs, by name."""
    runtime = importlib.import_module("onnxruntime")
    libraries = importlib.import_module("tf_opkit._load.onnxruntime")
    options = runtime.SessionOptions()
    for path in *paths(), *more:
      options.register_custom_ops_library(libraries.library_for(path))
    session = runtime.InferenceSession(self.file, options)
    inputs = [x.name for x in session.get_inputs()]
    outputs = [x.name for x in session.get_outputs()]

    def run(*arrays, **named):
      feed = named or dict(zip(inputs, arrays, strict=True))
      return dict(zip(outputs, session.run(None, feed), strict=True))

    return run

  def assert_refused(self, error, message, model, *arguments, **options):
    self.file.write_text("earlier")
    with self.assertRaisesRegex(error, message):
      self.export(model, *arguments, **options)
    self.assertEqual(os.listdir(self.folder), [self.file.name])
    self.assertEqual(self.file.read_text(), "earlier")

  def assert_close(self, found, expected):
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)
    self.assertEqual(found.shape, np.shape(expected))

  def assert_every_kind(self, found, x):
    """Compares the results of `every_kind`, in their order, with NumPy's."""
    cubes = 2 * x**3
    expected = {
      "shrunk": -np.trunc(2 * x),
      "powers": x**2,
      "sums": 8 * x,
      "windows": cubes[:, ::2] + cubes[:, 1::2] + 1,
      "spread": np.resize(x, [x.shape[1], x.shape[0], 3]),
      "fixed": x.ravel()[:2],
    }
    names = sorted([*expected, *_DESCRIPTIONS])
    found = dict(zip(names, found.values(), strict=True))
    for name, text in _DESCRIPTIONS.items():
      self.assertEqual(found[name].tobytes().decode().rstrip(), text)
    for name, value in expected.items():
      self.assert_close(found[name], value)
