"""Exports from TensorFlow to ONNX, and what every framework's export shares."""

import importlib
import os
import sys
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

import tf_opkit
from tests.portable import library
from tests.portable.export import exported
from tests.portable.export.exported import LARGER, X

SPEC = tf.TensorSpec([None, None])

# ONNX has an op of this name.
CLASSIC = """
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
namespace tf = tensorflow;
struct Mish : tf::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tf::OpKernelContext* c) override { c->set_output(0, c->input(0)); }
};
REGISTER_OP("Mish").Input("x: float").Output("y: float");
REGISTER_KERNEL_BUILDER(Name("Mish").Device(tf::DEVICE_CPU), Mish);
"""


def traced(function, *specs, **options):
  return tf.function(function, specs or [SPEC], autograph=False, **options)


class TensorFlowTest(exported.TestCase):
  needs = ("tf2onnx",)

  def setUp(self):
    super().setUp()
    self.awkward, self.ops = map(tf_opkit.load_library, exported.paths())

  def every_kind(self, x):
    shape = [tf.shape(x)[0], tf.shape(x, tf.int64)[1]]
    return exported.every_kind(self.awkward, self.ops, x, shape)

  def test_every_kind_of_attr_input_and_output(self):
    run = self.export(traced(self.every_kind))
    self.assertIn("windows", found := run(x=LARGER))
    self.assert_every_kind(found, LARGER)

  def test_a_saved_models_signature_whose_defaults_were_stripped(self):
    module = tf.Module()
    module.f = traced(self.every_kind)
    tf.saved_model.save(module, folder := self.create_tempdir("s").full_path)
    loaded = tf.saved_model.load(folder)
    for model in loaded.f, loaded.signatures["serving_default"]:
      self.assert_every_kind(self.export(model)(x=LARGER), LARGER)

  def test_branches_in_a_loop(self):
    def step(i, y):
      return i + 1, tf.cond(
        i % 2 == 0,
        lambda: -self.awkward.shrink(y, by=4),
        lambda: self.awkward.acme_powers(y, count=2).powers[1],
      )

    def model(x, n):
      return tf.while_loop(lambda i, _: i < n, step, (0, x))[1]

    run = self.export(traced(model, SPEC, tf.TensorSpec([], tf.int32)))
    for n, y in enumerate([X, -X / 4, X**2 / 16, -(X**2) / 64]):
      self.assert_close(run(X, np.array(n, "int32"))["output"], y)

  def test_tf2onnx_knows_the_shapes_of_results(self):
    def first(x):  # It cannot translate this for an unknown rank.
      return self.ops.cube(x)[..., :1]

    def model(x):
      branch = tf.cond(x[0, 0] > 0, lambda: first(x), lambda: -first(x))
      loop = tf.while_loop(
        lambda _: True, lambda y: [y + first(y)], [x], maximum_iterations=1
      )
      return first(x) + branch + loop[0]

    self.assert_close(
      self.export(traced(model))(X)["output"], X + 3 * X[:, :1] ** 3
    )

  def test_variables_xla_and_a_map(self):
    w = tf.Variable(3.0)
    inner = tf.function(lambda x: self.ops.cube(x * w), jit_compile=True)
    run = self.export(traced(lambda x: tf.map_fn(inner, x)))
    self.assert_close(run(X)["output"], 27 * X**3)

  def test_state_is_neither_folded_nor_shared(self):
    tally = self.awkward.tally
    model = traced(lambda x: x + tally(1.0) + tally(1.0), tf.TensorSpec([]))
    run = self.export(model)
    found = [run(np.zeros([], "float32"))["output"] for _ in range(3)]
    self.assertEqual(found, [2, 4, 6])

  def test_strings_and_sizes_that_depend_on_data(self):
    more = tf_opkit.load_library(library.path())

    def model(text, x):
      return more.flip(more.words(text)), self.ops.positive(x) * 2

    module = importlib.import_module("tf_opkit.onnx")
    module.export(tf.function(model), self.file, (np.array("a b"), X[0]))
    found = self.runner(library.path())(np.array("c d é", object), -X[1])
    self.assertEqual(list(found["output_0"]), ["é", "d", "c"])
    self.assertEqual(list(found["output_1"]), [14])

  def test_nested_inputs_constants_and_named_sizes(self):
    def model(pair, k):
      return {"a": self.ops.cube(pair["a"], k=k) + pair["b"], "b": pair["b"]}

    run = self.export(
      tf.function(model), ({"b": X[0], "a": X}, 2), shapes=[["n", 4], [4]]
    )
    found = run(a=X[:1], b=X[1])
    self.assert_close(found["a_1"], 2 * X[:1] ** 3 + X[1])
    graph = importlib.import_module("onnx").load(self.file).graph
    self.assertEqual(
      graph.input[0].type.tensor_type.shape.dim[0].dim_param, "n"
    )

  def test_an_op_that_was_reloaded(self):
    source = exported.SOURCE.read_text().replace('OP("', 'OP("Live')
    file = self.create_tempdir("live").create_file("live.cc", source)
    tf_opkit.load_sources(file.full_path)
    file.write_text(
      source.replace("x[i] / by", "x[i] * by").replace("by:", "k:")
    )
    ops = tf_opkit.load_sources(file.full_path)
    module = importlib.import_module("tf_opkit.onnx")
    module.export(traced(lambda x: ops.live_shrink(x, k=3)), self.file)
    (node,) = importlib.import_module("onnx").load(self.file).graph.node
    self.assertEqual(node.op_type, "LiveShrink")

  def test_a_classic_op_is_refused_even_in_a_branch(self):
    mish = tf_opkit.load_inline(CLASSIC).mish
    model = traced(lambda x: tf.cond(x[0, 0] > 0, lambda: mish(x), lambda: x))
    self.assert_refused(NotImplementedError, "Mish is a classic op", model)

  @parameterized.parameters(
    (lambda ops, x: tf.abs(ops.sums([tf.complex(x, x)])[0]), "Sums, as xs is"),
    (
      lambda _, x: tf_opkit.load_library(library.path()).convert(
        x, to=tf.bfloat16
      ),
      "a bfloat16 tensor of Convert",
    ),
    (lambda ops, x: tf.math.digamma(x), "tf2onnx cannot translate Digamma"),
    (
      lambda ops, x: tf.numpy_function(np.sin, [x], x.dtype),
      "translate PyFunc",
    ),
  )
  def test_what_cannot_run_is_refused(self, function, message):
    model = traced(lambda x: function(self.ops, x))
    self.assert_refused(NotImplementedError, message, model)

  @parameterized.parameters(
    ({"shapes": [None, 4]}, "one shape for each of the model's 1 inputs"),
    ({"shapes": [[None, 5]]}, r"has the shape \[2, 4\], which does not fit"),
    ({"inputs": None}, "Pass an example"),
    ({"inputs": tf.TensorSpec(None)}, "rank of x is unknown"),
    ({"inputs": tf.TensorSpec([None])}, "(?s)fails on random inputs.*Windows"),
  )
  def test_mistakes(self, options, message):
    model = tf.function(lambda x: self.ops.windows(x))
    self.assert_refused(ValueError, message, model, **{"inputs": X} | options)

  def test_a_plain_function_is_refused(self):
    self.assert_refused(TypeError, "is a function", lambda x: x, X)

  def test_a_wrong_export_is_not_written(self):
    def model(x):  # Only the trace for the export has an unknown size.
      return self.ops.cube(x, k=1 if x.shape[0] else 1.01)

    options = {"inputs": X, "shapes": [[None, 4]]}
    self.assert_refused(
      RuntimeError, "output differs in", tf.function(model), **options
    )
    self.export(tf.function(model), **options, check=False)

  def test_it_needs_no_onnx_runtime(self):
    module = importlib.import_module("tf_opkit.onnx")
    with mock.patch.dict(sys.modules, onnxruntime=None):
      module.export(traced(lambda x: self.ops.cube(x)), self.file)
    self.assert_close(self.runner()(X)["output"], X**3)

  def test_large_weights_go_beside_the_model(self):
    w = tf.Variable(np.ones([4, 300], "float32"))
    module = importlib.import_module("tf_opkit.onnx")
    with mock.patch("tf_opkit._onnx.exporting._MOST_BYTES", 1000):
      module.export(traced(lambda x: self.ops.cube(x) @ w), self.file, X)
    self.assertCountEqual(
      os.listdir(self.folder), ["model.onnx", "model.onnx.data"]
    )
    self.assert_close(self.runner()(X)["output"], X**3 @ w.numpy())

  def test_a_keras_subclass_and_a_model_with_named_inputs(self):
    if keras.backend.backend() != "tensorflow":
      self.skipTest("Keras has another back end")
    cube = self.ops.cube

    class Both(keras.Model):
      def call(self, pair):
        return cube(pair[0]) + pair[1]

    (model := Both())([X, X])
    found = self.export(model)(pair_0=X[:1], pair_1=X[1:])
    self.assert_close(found["output"], X[:1] ** 3 + X[1])
    inputs = {k: keras.Input([4], name=k) for k in "pq"}
    model = keras.Model(inputs, {"sum": model([inputs["q"], inputs["p"]])})
    self.assert_close(self.export(model)(p=X, q=-X)["sum"], X - X**3)

  def test_tf2onnxs_own_function(self):
    def model(x):
      return -self.awkward.shrink(self.ops.cube(x), by=0.5, T="int32")

    convert = importlib.import_module("tf2onnx").convert.from_function
    convert(traced(model), [SPEC], output_path=str(self.file))
    (found,) = self.runner()(X).values()
    self.assert_close(found, -np.trunc(2 * X**3))

    def branch(x):
      return tf.cond(x[0, 0] > 0, lambda: self.awkward.shrink(x), lambda: x)

    with self.assertLogs("tf2onnx", "ERROR") as logs:
      convert(traced(branch), [SPEC], output_path=str(self.file))
    self.assertIn("Use tf_opkit.onnx.export", "".join(logs.output))
    with self.assertRaisesRegex(Exception, "Shrink_needs_tf_opkit_onnx_export"):
      self.runner()


if __name__ == "__main__":
  absltest.main()
