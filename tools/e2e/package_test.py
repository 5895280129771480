"""Installs //:wheel, and goes from `opkit new` to an installed op."""

import json
import os
import pathlib
import re
import shutil
import tempfile
import zipfile

from absl.testing import absltest
from tools.e2e import nested

(WHEEL,) = nested.ROOT.glob("tf_opkit-*.whl")

OLD_FOLDER = {
  "BUILD": """\
load("//tensorflow:tensorflow.bzl", "tf_custom_op_library")

package(default_visibility = ["//tensorflow:internal"])

tf_custom_op_library(name = "_answer.so", srcs = ["answer.cc"])

py_library(name = "ops", srcs = ["ops.py"], data = [":_answer.so"])

py_test(
    name = "ops_test",
    srcs = ["ops_test.py"],
    deps = [":ops", "//tensorflow:tensorflow_py", "//tensorflow/python:math_ops"],
)
""",
  "answer.cc": """\
#include "tensorflow/core/framework/op_kernel.h"

struct AnswerOp : tensorflow::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, tensorflow::Status::OK());
    context->set_output(0, tensorflow::Tensor(int32_t{42}));
  }
};
REGISTER_OP("Answer").Output("y: int32");
REGISTER_KERNEL_BUILDER(Name("Answer").Device("CPU"), AnswerOp);
""",
  "ops.py": """\
import tensorflow as tf

_library = tf.load_op_library(tf.resource_loader.get_path_to_datafile("_answer.so"))
answer = _library.answer
tf.RegisterShape("Answer")(lambda op: [[]])
""",
  "ops_test.py": """\
import tensorflow as tf
from tensorflow.examples.answer import ops

class AnswerTest(tf.test.TestCase):
  def test(self):
    with self.test_session():
      self.assertEqual(ops.answer().eval(), 42)
      self.assertEqual(ops.answer().get_shape().ndims, 0)

tf.test.main()
""",
}


class PackageTest(absltest.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.home = pathlib.Path(tempfile.mkdtemp(dir=os.environ["TEST_TMPDIR"]))
    cls.python = nested.environment(cls.home / "venv", WHEEL)
    cls.opkit = cls.python.with_name("opkit")
    cls.project = cls.home / "my_ops"
    cls.path = f"{cls.python.parent}:{os.environ['PATH']}"
    nested.run(
      [cls.opkit, "new", cls.project, "--op", "SoftClip", "--cuda"], cls.home
    )
    cls.project.joinpath("user.bazelrc").write_text(
      f"startup --output_user_root={cls.home / 'out'}"
    )
    cls.addClassCleanup(cls.bazel, "shutdown")

  def test_the_wheel_is_small_and_installs_no_tensorflow(self):
    self.assertLess(WHEEL.stat().st_size, 30e6)
    with zipfile.ZipFile(WHEEL) as wheel:
      names = wheel.namelist()
      metadata = wheel.read(
        next(n for n in names if n.endswith("METADATA"))
      ).decode()
    self.assertEmpty([name for name in names if "libtensorflow" in name])
    self.assertContainsSubset(
      ["tf_opkit/py.typed", "tf_opkit/examples/cuda_op.pyi"], names
    )
    always = [
      x
      for x in metadata.splitlines()
      if x.startswith("Requires-Dist") and "extra" not in x
    ]
    self.assertEqual(always, ["Requires-Dist: click>=8.1"])

  def test_the_demo_needs_no_compiler(self):
    output = nested.run([self.opkit, "demo"], self.home, CXX="absent")
    self.assertIn("My label is: default", output)

  def test_a_library_for_another_tensorflow_is_compiled_once(self):
    (stale,) = self.home.glob("venv/**/zero_out_1.so")
    self.addCleanup(stale.write_bytes, stale.read_bytes())
    stale.write_bytes(
      stale.read_bytes().replace(b'"tensorflow": "2', b'"tensorflow": "1')
    )
    program = "from tf_opkit.examples import zero_out_op_1 as m; print(m.zero_out([7, 8]))"
    for compiles in (True, False):
      output = nested.run(
        [self.python, "-c", program],
        self.home,
        OPKIT_CACHE=self.home / "cache",
        OPKIT_CACHE_MB=100,
      )
      self.assertIn("[7 0]", output)
      self.assertEqual("tf_opkit: compiling" in output, compiles)

  @classmethod
  def bazel(cls, command, *arguments, fails=False):
    start = nested.bazel(cls.project / "tools/bazel", cls.home, command)
    return nested.run([*start, *arguments], cls.project, fails, PATH=cls.path)

  def test_a_new_project(self):
    project, bazel = self.project, self.bazel
    self.assertIn("2 tests pass", bazel("test", "//..."))

    bazel("build", "//:wheel")
    (wheel,) = project.glob("bazel-bin/*-linux_*.whl")
    program = "import my_ops; print(my_ops.soft_clip([-9.0, 1.0]))"
    self.assertIn(
      "[-0.9  0.5]",
      nested.run(
        [nested.environment(self.home / "clean", wheel), "-c", program],
        self.home,
      ),
    )

    self.assertEndsWith(wheel.name, f"-py3-none-linux_{os.uname().machine}.whl")
    build = project / "BUILD"
    self.addCleanup(build.write_text, build.read_text())
    more = """license = "MIT", license_files = ["README.md"], project_urls = {"Docs": "a"},
      classifiers = ["Typing :: Typed"], manylinux = "manylinux_2_17", version ="""
    build.write_text(build.read_text().replace("version =", more))
    refusal = bazel("build", "//:wheel", fails=True)
    (tag,) = set(re.findall(r'Write manylinux = "(\w+)"', refusal))
    build.write_text(build.read_text().replace("manylinux_2_17", tag))
    bazel("build", "//:wheel")
    (wheel,) = project.glob(f"bazel-bin/*-{tag}_*.whl")
    info = zipfile.Path(wheel, "my_ops-0.1.0.dist-info/")
    self.assertTrue((info / "README.md").exists())
    self.assertRegex(
      (info / "METADATA").read_text(),
      "(?s)License: MIT.*text/markdown.*URL: Docs, a.*Typed.*\n\n# my_ops",
    )

    bazel("run", "@opkit//tools:compile_commands")
    commands = json.loads((project / "compile_commands.json").read_text())
    (kernel,) = [
      c for c in commands if c["file"].endswith("soft_clip_kernel.cc")
    ]
    nested.run([*kernel["arguments"], "-fsyntax-only"], kernel["directory"])

  def test_a_ported_folder_of_tensorflows_tree(self):
    folder = self.project / "tensorflow/examples/answer"
    folder.mkdir(parents=True)
    self.addCleanup(shutil.rmtree, self.project / "tensorflow")
    for name, text in OLD_FOLDER.items():
      (folder / name).write_text(text)
    nested.run([self.opkit, "port", folder, "--write"], self.home)
    self.assertIn("1 test passes", self.bazel("test", "//tensorflow/..."))

  @nested.only_before_a_release
  def test_a_new_project_with_cuda(self):
    self.bazel("build", "--config=cuda", "//:wheel")
    (library,) = self.project.glob("bazel-bin/my_ops/*_ops.so")
    said = nested.run([self.opkit, "inspect", library], self.project)
    self.assertIn("SoftClip on GPU", said)
    simulated = "--config=simulated_gpu"
    self.assertIn("3 tests pass", self.bazel("test", simulated, "//..."))
    refusal = self.bazel("build", simulated, "//:wheel", fails=True)
    self.assertIn("incompatible", refusal)

  @nested.only_before_a_release
  def test_a_new_project_under_bzlmod(self):
    launcher = self.project / "tools/bazel"
    bzlmod = nested.offline_bzlmod(
      launcher, self.home, self.project, PATH=self.path
    )
    said = self.bazel("test", "--config=bzlmod", *bzlmod, "//...")
    self.assertIn("2 tests pass", said)
    (wheel,) = self.project.glob("bazel-bin/*-linux_*.whl")
    self.assertIn("my_ops/__init__.py", zipfile.ZipFile(wheel).namelist())


if __name__ == "__main__":
  absltest.main()
