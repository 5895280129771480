"""The project that the benchmarks of builds work in."""

import itertools
import os
import pathlib
import subprocess
import sys
import time

import tensorflow as tf
from tools.benchmarks import measure

_BUILD = """\
load("@opkit//tools:defs.bzl", "tf_custom_op_library")
[tf_custom_op_library(name = "small%d.so" % i, srcs = ["small.cc"]) for i in range(10)]
"""

# The op of TensorFlow's guide, in spirit. Each edit changes its code.
_SOURCE = """\
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"

REGISTER_OP("Small").Input("x: int32").Output("y: int32").SetShapeFn(
    [](tensorflow::shape_inference::InferenceContext* c) {
      c->set_output(0, c->input(0));
      return absl::OkStatus();
    });

struct SmallOp : tensorflow::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext* c) override {
    tensorflow::Tensor* y = nullptr;
    OP_REQUIRES_OK(c, c->allocate_output(0, c->input(0).shape(), &y));
    const auto x = c->input(0).flat<int32_t>();
    for (int64_t i = 0; i < x.size(); ++i) y->flat<int32_t>()(i) = x(i) + EDIT;
  }
};
REGISTER_KERNEL_BUILDER(Name("Small").Device("CPU"), SmallOp);
"""


class Project:
  """A folder with a small op, whose commands use this checkout."""

  def __init__(self, home: pathlib.Path) -> None:
    self.folder, self._home = home / "my_ops", home
    self._edits = itertools.count()
    self._env = os.environ | {
      # With bytecode, as an installed package has.
      "PYTHONDONTWRITEBYTECODE": "",
      "PYTHON_BIN_PATH": sys.executable,
      "PYTHONPATH": os.path.join(
        os.environ["BUILD_WORKSPACE_DIRECTORY"], "python"
      ),
    }

  def run(self, *command: object, **env: str) -> tuple[float, str]:
    """Returns a command's seconds and output."""
    start = time.perf_counter()
    result = subprocess.run(
      list(map(str, command)),
      cwd=self.folder if self.folder.exists() else self._home,
      env=self._env | env,
      capture_output=True,
      text=True,
      check=False,
    )
    if result.returncode:
      sys.exit(f"{command} failed:\n{result.stderr}")
    return time.perf_counter() - start, result.stdout

  def bazel(self, *arguments: str, server: str = "out", **env: str) -> float:
    """Returns the seconds of a Bazel command. Each `server` has its own outputs."""
    root = f"--output_user_root={self._home / server}"
    return self.run(sys.executable, "tools/bazel", root, *arguments, **env)[0]

  def add_small_op(self) -> None:
    """Adds the package `small`, with ten libraries of the op that is edited."""
    (self.folder / "small").mkdir(parents=True)
    (self.folder / "small/BUILD").write_text(_BUILD, encoding="ascii")

  def guide(self) -> float:
    """Returns the seconds of the g++ line of TensorFlow's guide."""
    command = [
      "g++",
      "-std=c++14",
      "-shared",
      "small/small.cc",
      "-o",
      "guide.so",
    ]
    flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
    return self.run(*command, "-fPIC", *flags, "-O2")[0]

  def python(self, program: str) -> float:
    """Returns the seconds that a program prints."""
    return float(
      self.run(
        sys.executable, "-c", program, OPKIT_CACHE=str(self._home / "cache")
      )[1]
    )

  def after_edit(
    self, work: measure.Timer, first_line: str = ""
  ) -> measure.Timer:
    """Returns a timer that edits the op before it does `work`."""

    def seconds() -> float:
      text = first_line + _SOURCE.replace("EDIT", str(next(self._edits)))
      (self.folder / "small/small.cc").write_text(text, encoding="ascii")
      return work()

    return seconds
