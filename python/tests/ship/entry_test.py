"""Whose Python loads a wheel: that of an installed tf-opkit, or the wheel's own copy."""

import ast
import functools
import importlib.util
import json
import os
import pathlib
import shutil
import unittest.mock

from absl.testing import absltest, parameterized

from tests import support
from tests.portable import library
from tf_opkit import _layout
from tf_opkit._build import builder, bundled
from tf_opkit._build.config import BuildConfig
from tf_opkit._load import adapters
from tf_opkit._runtime.portable import abi
from tf_opkit._ship import op_module
from tf_opkit._toolchain import target
from tf_opkit._toolchain.options import BuildOptions

SOURCE = """#include "opkit/op.h"
void Twice(opkit::Input<float> x, opkit::Output<float> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = 2 * x[i];
}
OPKIT_OP("Twice").Input("x: float").Output("y: float").Shape(opkit::Elementwise)
    .Gradient("TwiceGrad").Kernels(Twice);
OPKIT_OP("TwiceGrad").Input("y_grad: float").Output("x_grad: float")
    .Shape(opkit::Elementwise).Kernels(Twice);
"""
START = """
import os, pickle, sys
sys.path.insert(0, os.environ["SITE"])
def report(function, value):
  assert pickle.loads(pickle.dumps(function)) is function
  assert function.__module__.partition(".")[0] == "ops"
  print(float(value), "own copy" if "ops._opkit" in sys.modules else "tf-opkit")
"""
GRADIENT = """
import ops, tensorflow as tf
with tf.GradientTape() as tape:
  y = tf.function(ops.twice, jit_compile=XLA)(x := tf.Variable(3.0))
report(ops.twice, tape.gradient(y, x))
"""
WITHOUT_OPKIT = "sys.modules['tf_opkit'] = None"
# As in the releases from before the entry point.
OLDER_OPKIT = "sys.modules['tf_opkit._wheel_entry'] = None"
# As if this TensorFlow lacked something that only tf-opkit uses.
UNFIT_OPKIT = "sys.modules['tf_opkit._load.tensorflow'] = None"


@functools.cache
def binary(name, source):
  (file := library.folder() / f"{name}.cc").write_text(source)
  config = BuildConfig(target.installed(), "", may_precompile=False)
  with builder.built(BuildOptions.parse(file, cuda=False), config) as built:
    return shutil.copy(built.file, file.with_suffix(".so"))


class EntryTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir(), "ops")
    self.folder.mkdir()
    self.env = {"SITE": str(self.folder.parent), "CXX": "absent"}
    self.enter_context(
      unittest.mock.patch.dict(os.environ, OPKIT_CACHE=support.CACHE)
    )

  def add(self, file, name):
    shutil.copyfile(file, self.folder / name)
    op_module.add_python_files(self.folder / name)

  def add_portable(self):
    self.add(binary("portable", SOURCE), "portable.so")
    for name in ("torch", "xla"):
      with bundled.library(f"portable/{name}") as file:
        shutil.copyfile(file, self.folder / f"{name}-adapter.so")
    # No adapter that an earlier test compiled may stand in for the wheel's.
    self.env["OPKIT_CACHE"] = self.create_tempdir("cache").full_path

  def add_mixed(self):
    source = f'#include "tensorflow/core/public/version.h"\n{SOURCE}'
    self.add(binary("mixed", source), target.installed().binary_name)

  def add_sources(self, source):
    self.add(binary("portable", SOURCE), "tensorflow-2.15.so")
    (self.folder / "sources").mkdir()
    (self.folder / "sources/a.cc").write_text(source)
    options = {"srcs": ["a.cc"], "cuda": False}
    (self.folder / "sources.json").write_text(json.dumps(options))
    del self.env["CXX"]

  def run_with(self, setup, code, status=0):
    program = f"{START}\n{setup}\n{code}"
    return support.in_new_process(program, env=self.env, status=status)

  @parameterized.parameters(
    ("", "tf-opkit"),
    (WITHOUT_OPKIT, "own copy"),
    (OLDER_OPKIT, "own copy"),
    (UNFIT_OPKIT, "own copy"),
  )
  def test_tensorflow_and_xla_need_no_compiler(self, setup, loader):
    self.add_portable()
    output = self.run_with(f"{setup}\nXLA = True", GRADIENT)
    self.assertEqual(output, f"2.0 {loader}\n")

  @parameterized.parameters(("jax", ""), ("jax", WITHOUT_OPKIT), ("torch", ""))
  def test_other_frameworks_import_no_tensorflow(self, host, setup):
    if not all(map(importlib.util.find_spec, (host, "keras"))):
      self.skipTest(f"this Python lacks {host} or keras")
    self.add_portable()
    output = library.python(
      "-c",
      f"{START}\n{setup}\nimport ops.{host}\n"
      f"report(ops.{host}.twice, ops.{host}.twice(3.0))\n"
      "assert 'tensorflow' not in sys.modules\n"
      "sys.modules['tensorflow'] = None  # Keras would import it.\n"
      "report(ops.keras.twice, ops.keras.twice(4.0))",
      KERAS_BACKEND=host,
      **self.env,
    )
    loader = "own copy" if setup else "tf-opkit"
    self.assertEqual(output, f"6.0 {loader}\n8.0 {loader}\n")

  def test_a_table_that_tf_opkit_does_not_know_is_left_to_the_wheel(self):
    self.add_portable()
    text = (stub := self.folder / "__init__.py").read_text()
    self.assertIn(known := f"table_version={abi.VERSION},", text)
    stub.write_text(text.replace(known, f"table_version={abi.VERSION + 1},"))
    self.assertEqual(self.run_with("XLA = False", GRADIENT), "2.0 own copy\n")

  def test_the_call_that_released_wheels_make_keeps_working(self):
    self.add_portable()
    shutil.rmtree(self.folder / "_opkit")
    (self.folder / "__init__.py").write_text(
      "from tf_opkit._wheel_entry import fill_v1\n"
      "fill_v1(globals(), 'tensorflow', table_version=1, fallback=None)"
    )
    self.assertEqual(self.run_with("XLA = True", GRADIENT), "2.0 tf-opkit\n")

  def test_many_wheels_do_not_slow_the_search_for_a_missing_framework(self):
    self.add_portable()
    code = """
      import importlib.util, runpy, signal
      for _ in range(30):
        runpy.run_path(file)["after"]("absent", print)
      signal.alarm(60)
      print(importlib.util.find_spec("absent"))
    """
    file = self.folder / "_opkit/hosts/imports.py"
    self.assertEqual(support.in_new_process(code, file=file), "None\n")

  def test_a_broken_tf_opkit_is_left_out(self):
    self.add_portable()
    (self.folder.parent / "tf_opkit.py").write_text("raise RuntimeError")
    self.assertEqual(self.run_with("XLA = False", GRADIENT), "2.0 own copy\n")

  def test_a_wheel_that_tf_opkit_refuses_is_not_loaded_by_its_own_copy(self):
    self.add_portable()
    data = (file := self.folder / "portable.so").read_bytes()
    file.write_bytes(data.replace(b"y_grad: float", b"y_grad: int32"))
    output = self.run_with("", "import ops", status=1)
    self.assertRegex(output, "OpLibraryError: .*portable.so .*checksum")

  @parameterized.parameters(("", "tf-opkit"), (WITHOUT_OPKIT, "own copy"))
  def test_a_classic_library_may_have_portable_ops(self, setup, loader):
    self.add_mixed()
    output = self.run_with(f"{setup}\nXLA = False", GRADIENT)
    self.assertEqual(output, f"2.0 {loader}\n")
    self.assertIn(
      "ImportError: ops has classic ops, which only TensorFlow can run.",
      self.run_with(setup, "import ops.jax", status=1),
    )
    self.assertEmpty(list(self.folder.glob("_opkit/hosts/[jk]*")))

  @parameterized.parameters(("", "tf-opkit"), (OLDER_OPKIT, "own copy"))
  def test_sources_compile_without_the_patches_for_reloads(self, setup, loader):
    self.add_sources(SOURCE)
    output = self.run_with(
      f"{setup}\nXLA = False",
      f"{GRADIENT}\nimport importlib; importlib.reload(ops)\n"
      "print([x for x in sys.modules if x.startswith('tf_opkit._reload')])",
    )
    self.assertEqual(output, f"2.0 {loader}\n[]\n")

  @parameterized.parameters(
    ("", "(?s)Compiling it failed: .*Not today"),
    (OLDER_OPKIT, "(?s)Compiling it failed: .*Not today"),
    (WITHOUT_OPKIT, r"Or install TF OpKit and g\+\+"),
  )
  def test_sources_that_do_not_compile_are_explained(self, setup, pattern):
    self.add_sources(f"{SOURCE}#error Not today")
    output = self.run_with(setup, "import ops", status=1)
    self.assertEqual(output.count("ImportError: ops has no binary for"), 1)
    self.assertRegex(output, pattern)

  @parameterized.parameters(
    ("absent", "ops"), ("prebuilt", "opkit"), ("damaged", "ops")
  )
  def test_an_adapter_of_tf_opkit_comes_first_if_prebuilt(self, state, wanted):
    self.add_portable()
    workspace = pathlib.Path(self.create_tempdir("opkit"))
    (workspace / "WORKSPACE").touch()
    (own := workspace / "tf_ops/portable/xla").mkdir(parents=True)
    if state != "absent":
      data = (self.folder / "xla-adapter.so").read_bytes()
      (own / "portable.so").write_bytes(
        data[: 99 if state == "damaged" else None]
      )
    self.enter_context(
      unittest.mock.patch.object(_layout, "WORKSPACE", workspace)
    )
    adapters.own.cache_clear()
    self.addCleanup(adapters.own.cache_clear)
    found = adapters.for_library(self.folder / "portable.so")("xla")
    self.assertIn(f"/{wanted}/", found._name)

  def test_a_classic_library_has_at_most_1200_lines_of_python(self):
    files = op_module.python_files(is_portable=False, has_portable_ops=False)
    lines = sum(len(x.read_text().splitlines()) for x in files.values())
    self.assertBetween(lines, 1, 1200)

  @parameterized.parameters(True, False)
  def test_a_copy_has_each_module_that_it_imports(self, has_portable_ops):
    kept = op_module.python_files(
      is_portable=False, has_portable_ops=has_portable_ops
    ).values()
    imported = set()
    for file in kept:
      for node in ast.parse(file.read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.level:
          parts = (node.module or "").split(".")
          path = file.parents[node.level - 1].joinpath(*parts)
          imported |= {path / f"{x.name}.py" for x in node.names}
          imported |= {path / "__init__.py", path.with_suffix(".py")}
    imported = {x for x in imported if x.exists() and "_runtime" in x.parts}
    self.assertNotEmpty(imported)
    self.assertContainsSubset(imported, kept)


if __name__ == "__main__":
  absltest.main()
