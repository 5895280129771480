"""`opkit port` on a library of 100,000 lines, and how its time grows."""

import os
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Mapping

from tools.benchmarks import measure

_CPP = """\
// Copies the input of op {n}.
REGISTER_OP("Copy{n}").Input("x: float").Output("y: float")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {{
      c->set_output(0, c->input(0));
      return tensorflow::Status::OK();
    }});

class Copy{n}Op : public tensorflow::OpKernel {{
 public:
  using OpKernel::OpKernel;

  void Compute(tensorflow::OpKernelContext* context) override {{
    const tensorflow::Tensor& x = context->input(0);
    tensorflow::Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    y->flat<float>() = x.flat<float>();
  }}
}};
REGISTER_KERNEL_BUILDER(Name("Copy{n}").Device("CPU"), Copy{n}Op);

"""
_PYTHON = '''\
_ops{n} = tf.load_op_library(
    tf.resource_loader.get_path_to_datafile("copy{n}.so"))


def copy{n}(x, name=None):
  """Copies a tensor.

  Args:
    x: A tensor of floats.
    name: The op's name.
  """
  with tf.name_scope(name or "copy"):
    return _ops{n}.copy{n}(tf.convert_to_tensor(x, tf.float32))


@tf.RegisterGradient("Copy{n}")
def _gradient{n}(op, gradient):
  return [gradient]  # One for each input.


'''
_BUILD = """\
tf_custom_op_library(
    name = "copy{n}.so",
    srcs = ["copy{n}.cc"],
)

py_test(
    name = "copy{n}_test",
    size = "small",
    srcs = ["copy{n}_test.py"],
    data = [":copy{n}.so"],
    srcs_version = "PY2AND3",
    tags = ["no_windows"],
    deps = [
        ":copy",
        ":helpers",
        "//tensorflow:tensorflow_py",
    ],
)


"""
# By file name: its first line, and 20 lines that repeat.
_FILES = {
  "copy.cc": ('#include "third_party/eigen3/Eigen/Core"\n', _CPP),
  "copy.py": ("import tensorflow as tf\n", _PYTHON),
  "BUILD": (
    'load("//tensorflow:tensorflow.bzl", "tf_custom_op_library")\n',
    _BUILD,
  ),
}
_MIX = {"copy.cc": 300, "copy.py": 160, "BUILD": 40}  # Lines in each folder.


def _timer(home: str, folders: int, lines: Mapping[str, int]) -> measure.Timer:
  """Writes a library, and returns what times the whole command on it."""
  root = pathlib.Path(tempfile.mkdtemp(dir=home))
  for index in range(folders):
    (folder := root / f"op{index}").mkdir()
    for name, count in lines.items():
      first, part = _FILES[name]
      parts = (part.format(n=n) for n in range(count // 20))
      (folder / name).write_text(first + "".join(parts), "ascii")
  command = [sys.executable, "-m", "tf_opkit", "port", str(root)]
  env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
  return measure.timer(
    lambda: subprocess.run(command, env=env, capture_output=True, check=True)
  )


def run() -> None:
  """Prints the table."""
  measure.table("Porting")
  with tempfile.TemporaryDirectory() as home:
    works = {
      "`opkit port`, 100,000 lines in 600 files": _timer(home, 200, _MIX),
      "400,000 lines in 2,400 files": _timer(home, 800, _MIX),
    }
    for name in _FILES:
      for lines in (100_000, 400_000):
        works[f"{lines:,} lines in one `{name}`"] = _timer(
          home, 1, {name: lines}
        )
    measure.compare(works, "500 lines", _timer(home, 1, _MIX), 3, warm_up=False)
