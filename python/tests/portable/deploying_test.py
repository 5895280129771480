"""Runs the examples of docs/deploying.md."""

import functools
import importlib.util
import os
import re
import subprocess
import sys

from absl.testing import absltest, parameterized

import tf_opkit
from tests import pages, support
from tests.portable import library

os.environ["OPKIT_CACHE"] = support.CACHE
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Bazel sets this, but the examples import train.py.
os.environ.pop("PYTHONSAFEPATH", None)

BACK_ENDS = {"tensorflow": "tf2onnx", "jax": "jax2onnx", "torch": "onnxscript"}

# It follows to_onnx.py.
KERAS_OWN = """
import os
os.rename("model.onnx", "ours.onnx")
model.export("model.onnx", format="onnx", verbose=False)
"""


@functools.cache
def examples():
  (folder := library.folder() / "examples").mkdir()
  pages.write_files(folder, "first-op.md", "hosts.md", "deploying.md")
  tf_opkit.build_library(folder / "scale.cc", folder / "scale_ops.so")
  return folder


@functools.cache
def build(option):
  library.python(
    "-m", "tf_opkit", "build", option, "scale.cc", folder=examples()
  )


@functools.cache
def save():
  library.python(
    "to_saved_model.py", folder=examples(), KERAS_BACKEND="tensorflow"
  )


class DeployingTest(parameterized.TestCase):
  def require(self, *modules):
    for module in modules:
      if not importlib.util.find_spec(module):
        self.skipTest(f"this Python lacks {module}")

  def assert_promised(self, said, name):
    text = pages.files_of("deploying.md")[name]
    self.assertEqual(
      said.splitlines(), re.findall(r"print.*  (?:#|//) (.*)", text)
    )

  def assert_onnx_runs(self, change=lambda code: code):
    build("--onnxruntime")
    code = change((examples() / "in_onnxruntime.py").read_text())
    said = library.python("-c", code, folder=examples())
    (examples() / "model.onnx").unlink()
    self.assert_promised(said, "in_onnxruntime.py")

  @parameterized.parameters(*BACK_ENDS.items())
  def test_onnx_runtime_from_keras(self, backend, exporter):
    self.require(backend, exporter, "onnxruntime")
    if backend != "tensorflow" and not os.environ.get("OPKIT_TEST_ALL"):
      self.skipTest("it is slow, so only `.ci/run --all` runs it")
    code = (examples() / "to_onnx.py").read_text() + KERAS_OWN
    library.python("-c", code, folder=examples(), KERAS_BACKEND=backend)
    self.assert_onnx_runs(
      lambda x: x.replace('"inputs"', "session.get_inputs()[0].name")
    )
    (examples() / "ours.onnx").rename(examples() / "model.onnx")
    self.assert_onnx_runs()

  def test_onnx_runtime_from_pytorch(self):
    self.require("torch", "onnxscript", "onnxruntime")
    library.python("from_torch.py", folder=examples())
    self.assert_onnx_runs()

  def test_litert(self):
    self.require("ai_edge_litert")
    save()
    library.python("convert.py", folder=examples())
    build("--litert")
    said = library.python("in_litert.py", folder=examples())
    self.assert_promised(said, "in_litert.py")

  def test_a_c_server(self):
    save()
    python = f'python() {{ "{sys.executable}" "$@"; }}'
    said = subprocess.check_output(
      ["sh", "-ec", f"{python}; . ./serve.sh"],
      cwd=examples(),
      env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
      text=True,
    )
    self.assert_promised(said, "serve.c")


if __name__ == "__main__":
  absltest.main()
