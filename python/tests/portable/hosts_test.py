"""What spans hosts: the docs' examples, Keras, `check_op` and an editable install."""

import functools
import importlib.util
import os
import pathlib
import re
import subprocess

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

import tf_opkit
from tests import pages, support
from tests.portable import library
from tests.portable.expected import N, W, X, Z
from tf_opkit import _layout, testing

HOSTS = {
  "jax": "JAX",
  "torch": "PyTorch",
  "ai_edge_litert": "LiteRT",
  "onnxruntime": "ONNX Runtime",
}
INSTALLED = {
  title for name, title in HOSTS.items() if importlib.util.find_spec(name)
}
BACK_ENDS = ["tensorflow", *filter(importlib.util.find_spec, ["jax", "torch"])]

os.environ["OPKIT_CACHE"] = support.CACHE

# It follows train.py.
MORE_KERAS = """
import pathlib, sys
for file in pathlib.Path().glob("*.keras"):
  loaded = keras.saving.load_model(file)
  np.testing.assert_allclose(loaded.predict(x[:5], verbose=0), 3 * x[:5], rtol=1e-2)

more = tf_opkit.keras.load_library(sys.argv[1])
class Mixed(keras.Layer):
  def build(self, shape):
    self.w = self.add_weight([6], "ones")
  def call(self, x):
    rows = more.spread(self.w, [keras.ops.shape(x)[0], 6], 1)[0]
    return more.windows(more.sums([more.cube(x), rows])[1], width=2)
outputs = Mixed()(inputs := keras.Input([6]))
assert outputs.shape == (None, 3), outputs.shape
model, x = keras.Model(inputs, outputs), np.ones([10, 6], "float32")
model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=keras.backend.backend() != "torch")
model.fit(x, x[:, :3], batch_size=4, epochs=10, verbose=0)
np.testing.assert_allclose(model.get_weights()[0], -0.75, rtol=1e-3)
try:
  more.cube(inputs)
except TypeError as error:
  print("in the call() of a keras.Layer" in str(error))
"""

# Its result depends on the process, as a stray read's might.
FICKLE = """
#include <unistd.h>
#include "opkit/op.h"
void Fickle(opkit::Input<float> x, opkit::Output<float> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = getpid();
}
OPKIT_OP("Fickle").Input("x: float").Output("y: float").Shape(opkit::Elementwise).Kernels(Fickle);
"""

# Any pointer stands for any other.
SHIMS = """
#include <torch/csrc/stable/c/shim.h>
#include <type_traits>
#include "tf_ops/portable/torch/shims.h"
template <typename T> using Plain = std::conditional_t<std::is_pointer_v<T>, void*, T>;
template <typename R, typename... P> auto Form(R (*)(P...)) -> R (*)(Plain<P>...);
#define SAME(name, ...) \\
  static_assert(std::is_same_v<decltype(Form(name)), decltype(Form(opkit::internal::torch::name))>);
OPKIT_PRIVATE_CPU_SHIMS(SAME) OPKIT_PRIVATE_CUDA_SHIMS(SAME)
"""


@functools.cache
def examples():
  (folder := library.folder() / "examples").mkdir()
  pages.write_files(folder, "first-op.md", "portable.md", "hosts.md")
  tf_opkit.build_library(folder / "scale.cc", folder / "scale_ops.so")
  return folder


def promised(name):
  return re.findall(r"print.*  (?:#|//) (.*)", (examples() / name).read_text())


class HostsTest(parameterized.TestCase):
  def require(self, module):
    if not importlib.util.find_spec(module):
      self.skipTest(f"this Python lacks {module}")

  @parameterized.parameters("jax", "torch")
  def test_the_docs_example(self, host):
    self.require(host)
    said = library.python(name := f"in_{host}.py", folder=examples())
    self.assertEqual(said.splitlines(), promised(name))

  def test_the_docs_gpu_kernel_needs_no_nvcc(self):
    ops = tf_opkit.load_inline(
      pages.files_of("portable.md")["cube.cc"].replace('"Cube"', '"DocsCube"'),
      cuda=False,
    )
    self.assertEqual(ops.docs_cube(2.0), 8)

  def test_keras_trains_on_each_back_end_and_loads_the_others_models(self):
    program = (examples() / "train.py").read_text() + MORE_KERAS
    (examples() / "more.py").write_text(program)
    for backend in BACK_ENDS:
      said = library.python(
        "more.py",
        library.path("everywhere"),
        folder=examples(),
        KERAS_BACKEND=backend,
      )
      self.assertEqual(said.splitlines(), [*promised("train.py"), "True"])
    if len(BACK_ENDS) < 3:
      self.skipTest(f"it passed on {BACK_ENDS}, and this Python has no more")

  def test_an_export_from_keras_on_jax_is_refused_and_writes_nothing(self):
    self.require("jax")
    program = """if True:
      import keras, numpy as np, os, tf_opkit.keras
      scale = tf_opkit.keras.load_library("scale_ops.so").scale
      model = keras.Sequential([keras.Input([1]), keras.layers.Lambda(scale, (1,))])
      model(np.ones([1, 1], "float32"))
      try:
        model.export("from_jax", verbose=False)
      except NotImplementedError as error:
        print(error, os.path.exists("from_jax"))
    """
    said = library.python("-c", program, folder=examples(), KERAS_BACKEND="jax")
    self.assertRegex(
      said, "(?s)Scale cannot go from JAX into a TensorFlow.* False"
    )

  def test_check_op_compares_the_installed_hosts(self):
    ops = tf_opkit.load_library(library.path("everywhere"))
    for function, sample, lacking in [
      (lambda x: ops.windows(ops.cube(x, 2)), (X,), set()),
      (lambda x: ops.cube(x), (X[:0].astype(float),), set()),
      (lambda z: ops.sums([z, 2 * z]), (Z,), {"ONNX Runtime"}),
      (lambda x, w, n: ops.weigh(x, w, n), (X, W, N), set()),
      (lambda x: ops.spread(x, [2, 7], 2), (X,), set()),
      (lambda x: ops.positive(x), (X[0],), {"JAX"}),
    ]:
      ran = testing.check_op(function, [sample], gradients="JAX" not in lacking)
      self.assertEqual(ran & set(HOSTS.values()), INSTALLED - lacking)

  def test_check_op_holds_only_constants_fixed(self):
    ops = tf_opkit.load_library(library.path("everywhere"))
    weigh = tf.function(lambda x: sum(ops.weigh(x, x, N)[:2]))
    self.assertIn("gradient", testing.check_op(weigh, [(X,)]))
    with self.assertRaisesRegex(AssertionError, "finite differences give"):
      testing.check_op(lambda x: weigh(x) + tf.stop_gradient(x), [(X,)])
    with self.assertRaisesRegex(AssertionError, "Weigh .* inside control flow"):
      testing.check_op(
        lambda x: tf.map_fn(weigh, x[None]), [(X,)], gradients=True
      )

  def test_check_op_allows_an_empty_output_that_litert_cannot_read(self):
    spread = tf_opkit.load_library(library.path("everywhere")).spread
    ran = testing.check_op(lambda x: spread(x, [0], 2), [(X,)], gradients=False)
    self.assertContainsSubset(INSTALLED - {"LiteRT"}, ran)

  def test_check_op_finds_a_difference(self):
    self.require("torch")
    fickle = tf_opkit.load_inline(FICKLE).fickle
    with self.assertRaisesRegex(
      AssertionError, "Fickle in (JAX|PyTorch) check failed"
    ):
      testing.check_op(fickle, [(np.float32([1]),)], gradients=False, rtol=0)

  @parameterized.parameters("jax", "torch")
  def test_the_run_for_a_real_gpu_works_on_the_cpu(self, host):
    self.require(host)
    said = library.python("-m", "tests.portable.real_gpu", host, "cpu")
    self.assertEqual(said, f"{host} passed on cpu.\n")

  @parameterized.parameters("jax", "torch")
  def test_an_editable_install_needs_no_tensorflow(self, host):
    self.require(host)
    folder = pathlib.Path(self.create_tempdir()) / "my_ops"
    support.opkit("new", folder, "--portable", "--build", "pip")
    program = f"""if True:
      import os, sys
      sys.modules["tensorflow"] = None
      from tf_opkit._ship import editable_finder
      editable_finder.Finder(os.getcwd(), ["my_ops._soft_clip_ops"])
      import my_ops._soft_clip_ops.{host}, my_ops
      print(float(my_ops.{host}.soft_clip(1.0)), float(my_ops.keras.soft_clip(3.0)))
    """
    self.assertEqual(
      library.python("-c", program, folder=folder, KERAS_BACKEND=host),
      "0.5 0.75\n",
    )

  def test_our_declarations_of_pytorchs_abi_are_its_own(self):
    self.require("torch")
    source = self.create_tempfile(content=SHIMS).full_path
    folder = pathlib.Path(importlib.util.find_spec("torch").origin).with_name(
      "include"
    )
    subprocess.check_call(
      [
        "g++",
        "-std=c++20",
        "-fsyntax-only",
        "-DUSE_CUDA",
        "-xc++",
        source,
        f"-I{folder}",
        f"-I{_layout.WORKSPACE}",
      ]
    )


if __name__ == "__main__":
  absltest.main()
