"""Builds a project's wheel from two folders, once through its sdist."""

import importlib.util
import os
import pathlib
import subprocess
import sys
import tarfile
import tempfile
import zipfile

import tensorflow as tf
from absl.testing import absltest

from tf_opkit._binary import elf, record

FILES = {
  "pyproject.toml": """
[build-system]
requires = ["hatchling", "tf-opkit"]
build-backend = "hatchling.build"

[project]
name = "my-ops"
version = "1"

[tool.hatch.build]
exclude = ["my_ops/unreleased.inc"]

[tool.hatch.build.hooks.opkit.libraries]
"my_ops._classic" = { srcs = ["my_ops/classic*.cc"], copts = ["-g"], linkopts = ["-Lvendor", "-lanswer"] }
"my_ops._portable".srcs = ["my_ops/portable.cc"]
"my_ops._made" = { command = "opkit build $PWD/my_ops/portable.cc -DMADE -o made.so", output = "made.so", portable = true }
""",
  ".gitignore": "local_keys.h\nclassic_scratch.cc\nmade.so\ndist\n",
  "my_ops/__init__.py": "",
  "my_ops/local_keys.h": '#define KEY "private"\n',
  "my_ops/unreleased.inc": "// private\n",
  "my_ops/classic_scratch.cc": 'const char* kScratch = "private";\n',
  "my_ops/classic.cc": '''
#include "tensorflow/core/framework/op_kernel.h"
extern "C" int answer();
struct AnswerOp : tensorflow::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext* c) override {
    tensorflow::Tensor* y;
    OP_REQUIRES_OK(c, c->allocate_output(0, {}, &y));
    y->scalar<float>()() = answer() * c->op_kernel().def().attr().at("name").f();
  }
};
REGISTER_OP("Answer").Output("y: float").Attr("name: float = 0.9999999")
    .Doc(R"(It is """ + str(1 / 0) + """ text.)");
REGISTER_KERNEL_BUILDER(Name("Answer").Device("CPU"), AnswerOp);
''',
  "my_ops/portable.cc": """
#include "opkit/op.h"
void Same(opkit::Input<float> x, opkit::Output<float> y) { y[0] = x[0]; }
#ifdef MADE
OPKIT_OP("Made")
#else
OPKIT_OP("Same")
#endif
    .Input("x: float").Output("y: float").Shape(opkit::SameAsInput).Kernels(Same);
""",
}
USE = """
import sys
sys.modules["tf_opkit"] = None
import numpy as np
from my_ops import _classic, _made, _portable
assert _classic.answer() == np.float32(0.9999999) and "1 / 0" in _classic.answer.__doc__
assert _classic.answer(name_=2) == _portable.same(2.0) == _made.made(2.0) == 2
"""


class ReproducibleTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    if not all(map(importlib.util.find_spec, ["auditwheel", "hatchling"])):
      self.skipTest("it needs hatchling and auditwheel, and tf-opkit installed")
    self.home = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory()))

  def call(self, folder, *command):
    env = os.environ | {
      "OPKIT_CACHE": str(self.home / "cache"),
      "OPKIT_TENSORFLOW": tf.__version__.rpartition(".")[0],
      "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    }
    subprocess.run(command, cwd=folder, env=env, check=True)

  def build(self, folder, target):
    self.call(folder, sys.executable, "-m", "hatchling", "build", "-t", target)
    (built,) = folder.glob(f"dist/*{'.whl' if target == 'wheel' else '.gz'}")
    return built

  def test_either_route_from_any_folder_gives_the_same_bytes(self):
    project = self.home / "first"
    for name, text in FILES.items():
      (project / name).parent.mkdir(parents=True, exist_ok=True)
      (project / name).write_text(text)
    (project / "vendor").mkdir()
    (self.home / "answer.c").write_text("int answer() { return 1; }")
    self.call(
      self.home,
      "gcc",
      "-shared",
      "-fPIC",
      "answer.c",
      "-o",
      project / "vendor/libanswer.so",
    )
    with tarfile.open(self.build(project, "sdist")) as sdist:
      sdist.extractall(self.home / "the_sécond")
    first, second = (
      self.build(x, "wheel")
      for x in (project, self.home / "the_sécond/my_ops-1")
    )
    with zipfile.ZipFile(first) as one, zipfile.ZipFile(second) as other:
      self.assertEqual(one.namelist(), other.namelist())
      for name in one.namelist():
        data = one.read(name)
        self.assertTrue(data == other.read(name), name)
        for private in (
          self.home,
          sys.prefix,
          tf.sysconfig.get_lib(),
          "/proc/self/cwd",
          '"private"',
          "\0private",
        ):
          self.assertFalse(
            os.fsencode(private) in data, f"{name} has {private}"
          )
      one.extractall(site := self.home / "site")
    self.assertTrue(first.read_bytes() == second.read_bytes())
    self.assertEmpty(
      [x for x in site.rglob("*") if x.suffix in (".cc", ".h", ".inc", ".json")]
    )
    self.assertTrue(
      record.is_untouched(elf.Elf(str(site / "my_ops/_portable/portable.so")))
    )
    (project / "vendor/libanswer.so").unlink()
    self.call(site, sys.executable, "-c", USE)


if __name__ == "__main__":
  absltest.main()
