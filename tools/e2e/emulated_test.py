"""Runs the wheel of platforms_test.py, in a Python of its platform.

Each class needs only its own framework, which it imports.
"""

import concurrent.futures
import importlib
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import unittest

import numpy as np

IS_WINDOWS = sys.platform == "win32"
X = np.array([1.0, -2.0, 3.0], np.float32)
close = np.testing.assert_allclose


def ops_of(library, host=""):
  return importlib.import_module(f"all_ops._{library}{host and '.'}{host}")


class TensorFlowTest(unittest.TestCase):
  @classmethod
  def setUpClass(cls):
    global tf, portable, everywhere
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(3)
    portable, everywhere = ops_of("portable"), ops_of("everywhere")

  def test_each_type(self):
    names = """float32 float64 float16 bfloat16 int8 int16 int32 int64 uint8 uint16
      uint32 uint64 complex64 complex128 bool"""
    for name in names.split():
      x = tf.cast([0, 1, 7], name)
      self.assertEqual(
        portable.flip(x).numpy().tolist(), x.numpy().tolist()[::-1]
      )
    self.assertEqual(portable.flip([2**62, -1]).numpy().tolist(), [-1, 2**62])

  def test_strings_lists_and_state(self):
    words = portable.words(f"a {'long' * 20} é").numpy().tolist()
    self.assertEqual(words, [b"a", b"long" * 20, "é".encode()])
    close(portable.accumulate([X, X, X]), [X, 2 * X, 3 * X])
    close(portable.look_up([2, 0], values=[5, 6, 7]), [7, 5])

  def test_the_loops_and_maths_of_the_examples(self):
    x, w = (
      np.random.default_rng(0).normal(size=(2, 129, 1003)).astype(np.float32)
    )
    for dtype, tolerance in (tf.float32, 1e-5), (tf.float16, 5e-3):
      a, b = (tf.cast(each, dtype).numpy() for each in (x, w))
      wide, weights = a.astype(np.float64), b.astype(np.float64)
      norm = (
        wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 1e-6) * weights[0]
      )
      close(
        ops_of("examples").examples_rms_norm(a, b[0]),
        norm,
        tolerance,
        tolerance,
      )
      gated = wide / (1 + np.exp(-wide)) * weights
      close(
        ops_of("examples").examples_swi_glu(a, b), gated, tolerance, tolerance
      )

  def test_errors(self):
    with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "Need k != 0"):
      portable.times(X, k=0.0)
    for how, text in {
      "exception": "boom",
      "thread": "far",
      "never": "never",
    }.items():
      with self.assertRaisesRegex(tf.errors.OpError, text):
        portable.fail(np.array([2], np.int64), how=how)
    said = "<-3 0.25 1 a .* float16 1099511627776 >"
    with self.assertRaisesRegex(tf.errors.OutOfRangeError, said):
      portable.say(f=0.25, ints=[2**40])

  def test_gradients_to_the_second_order(self):
    x = tf.Variable(X)
    with tf.GradientTape() as outer:
      with tf.GradientTape() as inner:
        y = everywhere.cube(x, k=2.0)
      first = inner.gradient(y, x)
    close(first, 6 * X**2)
    close(outer.gradient(first, x), 12 * X)

  def test_a_loop_takes_tensorflows_threads(self):
    self.assertIn(len(set(portable.threads().numpy())), range(2, 5))

  def test_concurrent_calls(self):
    count = tf.function(lambda: portable.count()).get_concrete_function()
    large = np.arange(300_000, dtype=np.float32)

    def work(k):
      close(portable.times(large, k=float(k)), large * k)
      return [int(count()) for _ in range(25)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
      counts = np.sort(list(pool.map(work, range(1, 9))), axis=None)
    close(counts, np.arange(1, 201))

  def test_static_shapes(self):
    def shape(function, *specs):
      traced = tf.function(function).get_concrete_function(
        *map(tf.TensorSpec, specs)
      )
      return tf.nest.flatten(traced.output_shapes)[0]

    self.assertEqual(shape(everywhere.cube, [None, 3]), [None, 3])
    self.assertIsNone(shape(everywhere.cube, None).rank)
    self.assertEqual(
      shape(lambda x: portable.pool(x, 3), [None, 12]), [None, 4]
    )
    self.assertEqual(
      shape(lambda x: everywhere.spread(x, [4, 5], 2), [3]), [2, 4, 5]
    )
    self.assertEqual(shape(lambda x: portable.accumulate([x, x]), [7]), [7])
    with self.assertRaisesRegex(ValueError, "Need whole windows"):
      shape(lambda x: everywhere.windows(x, width=5), [2, 12])

  def test_a_batch(self):
    close(tf.vectorized_map(everywhere.cube, tf.stack([X, X])), [X**3] * 2)

  def test_a_saved_model(self):
    model = tf.Module()
    model.call = tf.function(
      lambda x: everywhere.windows(everywhere.cube(x), width=3),
      input_signature=[tf.TensorSpec([None, 3])],
    )
    with tempfile.TemporaryDirectory() as folder:
      tf.saved_model.save(model, folder)
      loaded = tf.saved_model.load(folder)
    with tf.GradientTape() as tape:
      y = loaded.call(x := tf.Variable([X]))
    close(y, [[20]])
    close(tape.gradient(y, x), [3 * X**2])

  def test_a_model_that_was_saved_on_the_build_machine(self):
    close(tf.saved_model.load(os.environ["SAVED_MODEL"]).call(X), 2 * X**3)

  def test_xla(self):
    def compiled(function):
      return tf.function(function, jit_compile=True)(tf.constant(X))

    if IS_WINDOWS:
      with self.assertRaisesRegex(
        tf.errors.OpError, "On Windows, .* JAX or XLA"
      ):
        compiled(everywhere.cube)
      return
    close(compiled(lambda x: everywhere.spread(x, [3], 2)), [X, X])
    with self.assertRaisesRegex(tf.errors.OpError, "Need k != 0"):
      compiled(lambda x: everywhere.cube(x, k=0.0))

  def test_a_second_wheel_with_the_same_op_is_refused(self):
    if "tf_opkit" in sys.modules:
      self.skipTest("to tf-opkit, a copy is the same library")
    folder = pathlib.Path(portable.__file__).parent
    scratch = tempfile.mkdtemp(dir=os.environ["SCRATCH"])
    shutil.copytree(folder, f"{scratch}/rival")
    sys.path.append(scratch)
    with self.assertRaisesRegex(Exception, "Accumulate|Flip"):
      importlib.import_module("rival")
    close(portable.flip(X), X[::-1])

  def test_a_table_that_differs_from_its_twins_is_refused(self):
    with self.assertRaisesRegex(
      Exception, "declares Sly differently.*stateful 1"
    ):
      ops_of("sly").sly(X)


class InstalledToolsTest(unittest.TestCase):
  def test_an_installed_tf_opkit_explains_itself(self):
    def said(*arguments):
      done = subprocess.run(
        [sys.executable, *arguments], input="", capture_output=True, text=True
      )
      return done.returncode, (done.stdout + done.stderr).splitlines()

    status, (sentence,) = said("-c", "import tf_opkit")
    self.assertEqual(status, 0)
    self.assertRegex(sentence, "only on Linux, and this is win32.*wheel")
    self.assertEqual(said("-m", "tf_opkit", "new", "x"), (1, [sentence]))
    self.assertIn(sentence, said("-c", "import tf_opkit.testing")[1][-1])
    self.assertEqual(said("-c", "import all_ops._portable"), (0, []))


class TorchTest(unittest.TestCase):
  def test_values_gradients_threads_and_errors(self):
    import torch

    ops = ops_of("everywhere", "torch")
    y = ops.cube(x := torch.tensor(X, requires_grad=True), k=2.0)
    close(y.detach(), 2 * X**3)
    close(torch.autograd.grad(y.sum(), x)[0], 6 * X**2)
    close(ops.sums([x.detach()] * 2)[1], 4 * X)
    torch.set_num_threads(2)
    self.assertEqual(len(ops.workers(torch.zeros(32)).unique()), 2)
    for _ in range(2):
      with self.assertRaisesRegex(RuntimeError, "^Cube: Need k != 0"):
        ops.cube(x, k=0.0)

  def test_keras(self):
    os.environ["KERAS_BACKEND"] = "torch"
    close(ops_of("everywhere", "keras").cube(X), X**3)


class JaxTest(unittest.TestCase):
  def test_values_gradients_and_errors(self):
    if IS_WINDOWS:
      with self.assertRaisesRegex(ImportError, "On Windows, .* JAX"):
        ops_of("everywhere", "jax")
      return
    import jax

    ops = ops_of("everywhere", "jax")
    close(jax.jit(jax.vmap(jax.grad(ops.cube)))(X), 3 * X**2)
    with self.assertRaisesRegex(Exception, "Need k != 0"):
      ops.cube(X, k=0.0).block_until_ready()


class OnnxRuntimeTest(unittest.TestCase):
  def run_node(self, name, x, result, **attrs):
    import onnxruntime
    from onnx import helper

    def private(module):
      return ops_of("everywhere", f"_opkit.portable.{module}")

    code = ops_of("everywhere", "_opkit.wheel.wheel_binaries")._code()
    signature = private("table").ops_of(code)[name].signature
    domain = private("onnx_node").domain(name)
    encoded = private("onnx_node").encode(signature, attrs)
    graph = helper.make_graph(
      [
        helper.make_node(name, ["x"], ["y"], domain=domain, opkit_attrs=encoded)
      ],
      "model",
      [helper.make_tensor_value_info("x", 1, [None])],
      [helper.make_tensor_value_info("y", result, [None])],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(domain, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    library = ops_of("everywhere", "onnxruntime").get_library_path()
    options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {"x": x})[0]

  def test_values_threads_and_errors(self):
    close(self.run_node("Cube", X, 1, T="float32", k=0.5), X**3 / 2)
    self.assertEqual(
      len(set(self.run_node("Workers", np.zeros(64, "f"), 6))), 2
    )
    with self.assertRaisesRegex(Exception, "Need k != 0"):
      self.run_node("Cube", X, 1, T="float32", k=0.0)


if __name__ == "__main__":
  unittest.main()
