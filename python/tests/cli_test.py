"""The `opkit` command. //tools/e2e builds the projects that it makes."""

import json
import os
import pathlib
import subprocess
import sys

import tensorflow as tf
from absl.testing import parameterized

from tests import generated, support
from tf_opkit import _bundled, tutorial
from tf_opkit._binary import elf, record
from tf_opkit._cli import inspection
from tf_opkit._toolchain import target

WHOLE = "python/tests/testdata/whole.so"


class CliTest(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir())

  def opkit(self, *arguments, status=0, **env):
    return support.opkit(*arguments, status=status, folder=self.folder, env=env)

  def test_help_does_not_import_tensorflow(self):
    command = [sys.executable, "-X", "importtime", "-m", "tf_opkit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    self.assertIn("doctor", result.stdout)
    self.assertNotRegex(result.stderr, r"\|\s+tensorflow\n")

  def test_config_describes_pips_tensorflow_without_importing_it(self):
    root = pathlib.Path(tf.sysconfig.get_lib())
    if not (root / "include/absl").exists():
      self.skipTest("this TensorFlow is not pip's")
    self.assertEqual(target.of_pip_install(root), target.installed())
    command = [
      sys.executable,
      "-X",
      "importtime",
      "-m",
      "tf_opkit",
      "config",
      "--cxxflags",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    self.assertIn(f"{root}/include", result.stdout)
    self.assertNotRegex(result.stderr, r"\|\s+tensorflow\n")

  @parameterized.parameters("demo", "doctor", "build a.cc")
  def test_without_tensorflow(self, command):
    (self.folder / "a.cc").touch()
    program = "import sys; sys.modules['tensorflow'] = None; from tf_opkit.__main__ import main; main()"
    result = subprocess.run(
      [sys.executable, "-c", program, *command.split()],
      cwd=self.folder,
      env=os.environ | {"OPKIT_CACHE": support.CACHE},
      capture_output=True,
      text=True,
    )
    self.assertEqual(result.returncode, 1)
    self.assertIn("pip install tensorflow", result.stdout + result.stderr)
    self.assertNotIn("Traceback", result.stderr)

  def test_build(self):
    source = self.folder / "my op.cc"
    source.write_text(
      '#include "tensorflow/core/framework/op.h"\nREGISTER_OP(MY_OP).Attr("a: string");'
    )
    flags = [
      "-D",
      'MY_OP="Built"',
      "--copt=-std=c++14",
      "--copt=-D_GLIBCXX_USE_CXX11_ABI=0",
    ]
    self.opkit("build", source.name, *flags)
    found = record.read(elf.Elf(str(self.folder / "my op.so")))
    self.assertEqual(found.contents.ops, ["Built"])
    self.assertStartsWith(found.rebuild, "opkit build 'my op.cc'")
    source.write_text("oops")
    self.assertRegex(
      self.opkit("build", source.name, status=1), "my op.cc:1.*oops"
    )
    self.assertEqual(record.read(elf.Elf(str(self.folder / "my op.so"))), found)
    self.assertIn(
      "must be a .so", self.opkit("build", source, "-o", source, status=2)
    )

  def test_build_prints_only_its_own_lines(self):
    (self.folder / "a.c").touch()
    command = [sys.executable, "-m", "tf_opkit", "build", "a.c"]
    output = subprocess.check_output(
      command,
      cwd=self.folder,
      env=os.environ | {"OPKIT_CACHE": "cache"},
      stderr=subprocess.STDOUT,
      text=True,
    )
    self.assertRegex(output, r"^tf_opkit: compiling a.c .*\nBuilt a.so\n$")

  def test_config_gives_a_command_line_that_works(self):
    (self.folder / "a.cc").write_text(
      '#include "tensorflow/core/framework/op.h"\nREGISTER_OP("Plain");'
    )
    cxxflags, ldflags = (
      self.opkit("config", x) for x in ("--cxxflags", "--ldflags")
    )
    words = ["g++", *cxxflags.split(), "a.cc", "-o", "a.so", *ldflags.split()]
    subprocess.run(words, cwd=self.folder, check=True)
    self.assertIn("Plain", self.opkit("inspect", "a.so"))
    cmake = self.opkit("config", "--cmake-dir").strip()
    self.assertIn("tf_opkit-config.cmake", os.listdir(cmake))
    self.assertIn("Give --cxxflags", self.opkit("config", status=2))

  def test_install_nvcc_prints_a_toolkit_that_fits(self):
    (nvcc := self.folder / "bin/nvcc").parent.mkdir()
    nvcc.write_text("#!/bin/sh\necho 'release 12.9, V12.9.86'\n")
    nvcc.chmod(0o755)
    said = self.opkit("install-nvcc", PATH=str(nvcc.parent))
    self.assertEqual(said, f"{self.folder}\n")

  def test_doctor(self):
    self.assertIn("ok       Trial build", self.opkit("doctor"))
    output = self.opkit("doctor", status=1, CXX="absent", CUDA_HOME="/absent")
    self.assertRegex(
      output, "(?s)PROBLEM  Compiler.*apt-get.*optional CUDA.*skipped"
    )

  @parameterized.parameters(b".tf_opkit\0", b".stranger\0")
  def test_inspect_a_library(self, section):
    (self.folder / "a.so").write_bytes(
      support.built(WHOLE).read_bytes().replace(b".tf_opkit\0", section)
    )
    facts = json.loads(self.opkit("inspect", "a.so", "--json"))
    self.assertEqual(facts["ops"], ["Number"])
    self.assertEqual(
      facts["tensorflow"], tf.__version__ if b"opkit" in section else None
    )
    self.assertIn("Number on CPU T=float32\n", self.opkit("inspect", "a.so"))

  def test_inspect_models_and_graphs(self):
    model = tf.Module()
    inner = tf.function(lambda x: tutorial.add1(tf.cos(x)))
    model.f = tf.function(
      lambda x: inner(x), input_signature=[tf.TensorSpec([])]
    )
    tf.saved_model.save(model, self.folder / "model")
    for end in [".bak", "~", ".1", "txt"]:
      (self.folder / f"model/saved_model.pb{end}").write_text("A backup.")
    graph = model.f.get_concrete_function().graph.as_graph_def()
    graph.node.add(name="n", op="Unheard")
    (self.folder / "graph.pb").write_bytes(graph.SerializeToString())
    (self.folder / "graph.pbtxt").write_bytes(
      str(graph).replace("\n", "\r\n").encode("utf-8-sig")
    )
    self.assertEndsWith(
      self.opkit("inspect", "model"),
      "lacks:\n  Add1: from tf_opkit import tutorial\n",
    )
    for name in ["graph.pb", "graph.pbtxt"]:
      missing = json.loads(self.opkit("inspect", name, "--json"))["missing_ops"]
      self.assertEqual([m["op"] for m in missing], ["Add1", "Unheard"])

  def test_inspect_knows_the_import_of_each_of_our_ops(self):
    for stub, folder in generated.wrappers().items():
      module = {"_fault_ops": "faults", "_test_ops": "test_ops"}.get(
        stem := pathlib.Path(stub).stem, stem
      )
      for op in record.read(elf.Elf(str(_bundled.path(folder)))).contents.ops:
        self.assertEndsWith(
          inspection.provider(op),
          "tutorial" if "tutorial" in folder else module,
        )

  @parameterized.parameters(
    ("a.so", b"text", "not an ELF"),
    ("a.so", b"\x7fELF", "truncated"),
    ("a.pb", b"", "not an op library, a SavedModel"),
    ("a.keras", b"PK\3\4", "model.export"),
  )
  def test_inspect_a_bad_file(self, name, data, message):
    (self.folder / name).write_bytes(data)
    self.assertIn(message, self.opkit("inspect", name, status=1))

  @parameterized.parameters(
    ("bazel", "BUILD MODULE.bazel WORKSPACE tools"),
    ("pip", ""),
    ("cmake", "CMakeLists.txt"),
  )
  def test_new_writes_a_portable_project_and_never_overwrites(self, build, own):
    self.opkit(
      "new", "my-ops", "--op", "GentleClip", "--cuda", "--build", build
    )
    self.assertCountEqual(
      [path.name for path in (self.folder / "my-ops").glob("[!.]*")],
      ["README.md", "my_ops", "pyproject.toml", *own.split()],
    )
    files = [
      path for path in (self.folder / "my-ops").rglob("*") if path.is_file()
    ]
    self.assertIn(self.folder / "my-ops/my_ops/gentle_clip_launch.cu.cc", files)
    for path in files:
      self.assertNotRegex(
        path.read_text(), f"@[\\w|]+@|{sys.prefix}|{self.folder}"
      )
    (self.folder / "mine").mkdir()
    (self.folder / "mine/README.md").write_text("mine")
    self.assertIn("Nothing was written", self.opkit("new", "mine", status=1))
    self.assertEqual(os.listdir(self.folder / "mine"), ["README.md"])

  def test_a_new_package_can_be_reloaded_with_an_edited_gradient(self):
    self.opkit("new", "my_ops", "--build", "pip")
    support.in_new_process(
      """
      import importlib, os, pathlib, sys, tf_opkit
      os.chdir(folder)
      sys.path.insert(0, folder)
      sys.dont_write_bytecode = True
      sys.modules["my_ops._soft_clip_ops"] = tf_opkit.load_inline(source)
      import my_ops
      file = pathlib.Path(my_ops.__file__)
      file.write_text(file.read_text().replace("return gradient", "return 7 * gradient"))
      importlib.reload(my_ops)
      with tf.GradientTape() as tape:
        y = my_ops.soft_clip(x := tf.Variable(0.0))
      assert tape.gradient(y, x) == 7
      """,
      source="""#include "opkit/op.h"
        OPKIT_OP("SoftClip").Input("x: float").Output("y: float").Attr("limit: float = 1")
            .Shape(opkit::Elementwise)
            .Kernels([](opkit::Input<float> x, opkit::Output<float> y, float) { y[0] = x[0]; });""",
      folder=self.folder / "my_ops",
    )

  @parameterized.parameters(
    (["1st"], "cannot name a Python package"),
    (["json"], "is taken"),
    (["a", "--op", "soft_clip"], "CamelCase"),
    (["a", "--op", 'A");'], "CamelCase"),
    (["a", "--op", "Relu"], "has taken the name 'Relu'"),
    (["a", "--op", "Lambda"], "has taken"),
  )
  def test_new_refuses_a_bad_name(self, arguments, message):
    self.assertIn(message, self.opkit("new", *arguments, status=2))
    self.assertEmpty(os.listdir(self.folder))


if __name__ == "__main__":
  tf.test.main()
