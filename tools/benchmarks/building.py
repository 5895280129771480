"""How long an author waits: for a new project, and for a rebuild after an edit."""

import functools
import itertools
import os
import pathlib
import subprocess
import sys
import tempfile
import time

import tensorflow as tf
from tools.benchmarks import measure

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

_BUILD = """\
load("@opkit//tools:defs.bzl", "tf_custom_op_library")
[tf_custom_op_library(name = "small%d.so" % i, srcs = ["small.cc"]) for i in range(10)]
"""

_LOAD_SOURCES = """\
import time, tensorflow
start = time.perf_counter()
import tf_opkit
tf_opkit.load_sources("small/small.cc")
print(time.perf_counter() - start)
"""

_IMPORT = """\
import time
start = time.perf_counter()
import tensorflow
print(time.perf_counter() - start)
"""


class _Project:
  """A project from `opkit new`, which uses this checkout."""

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

  def bazel(self, *arguments: str) -> float:
    """Returns the seconds of a Bazel command."""
    return self.run(
      sys.executable,
      "tools/bazel",
      f"--output_user_root={self._home}/out",
      *arguments,
    )[0]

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


def _compare(project: _Project) -> None:
  guide = [
    "g++",
    "-std=c++14",
    "-shared",
    "small/small.cc",
    "-o",
    "guide.so",
    "-fPIC",
  ]
  guide += [
    *tf.sysconfig.get_compile_flags(),
    *tf.sysconfig.get_link_flags(),
    "-O2",
  ]
  bazel = functools.partial(project.bazel, "build", "//small:small0.so")
  load_sources = functools.partial(project.python, _LOAD_SOURCES)
  edit, standard = project.after_edit, "#include <vector>\n"

  first = edit(load_sources)()
  (precompiled,) = project.folder.parent.glob("cache/builds/*/all.h.gch")
  print(
    f"The first `load_sources` takes {first:.0f} s, as it precompiles a header of "
    f"{precompiled.stat().st_size / 1e6:.0f} MB."
  )
  edit(bazel)()
  measure.table("Rebuilding a small op")
  measure.compare(
    {
      "Bazel": edit(bazel),
      "`load_sources`": edit(load_sources),
      "Bazel, standard header first": edit(bazel, standard),
      "`load_sources`, standard header first": edit(load_sources, standard),
    },
    "the g++ line of TensorFlow's guide",
    edit(lambda: project.run(*guide)[0]),
    rounds=5,
    warm_up=False,
  )
  measure.table("Other builds")
  measure.compare(
    {"`load_sources`, cached": load_sources},
    "`import tensorflow`",
    functools.partial(project.python, _IMPORT),
    rounds=5,
  )
  measure.compare(
    {
      "Bazel, 10 libraries": edit(
        functools.partial(project.bazel, "build", "//small:all")
      )
    },
    "1 library",
    edit(bazel),
    rounds=2,
    warm_up=False,
  )


def run() -> None:
  """Prints the tables."""
  with tempfile.TemporaryDirectory() as home:
    project = _Project(pathlib.Path(home))
    seconds = project.run(sys.executable, "-m", "tf_opkit", "new", "my_ops")[0]
    try:
      seconds += project.bazel("test", "//...")
      print(
        f"\nFrom `opkit new` to passing tests takes {seconds:.0f} s, "
        "with Bazel installed."
      )
      (project.folder / "small").mkdir()
      (project.folder / "small/BUILD").write_text(_BUILD, encoding="ascii")
      _compare(project)
    finally:
      project.bazel("clean", "--expunge")
