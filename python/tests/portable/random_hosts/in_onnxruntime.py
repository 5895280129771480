"""ONNX Runtime as a host of random programs, which another host writes and exports."""

import importlib
import os
import tempfile

from tf_opkit._load import loaded, onnxruntime

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Those of each framework's steps that its exporter can follow.
STEPS = {
  "tensorflow": ["grad", "grad", "vmap", "function", "xla", "cond", "loop", "loop_over"],
  "jax": ["grad", "grad", "vmap", "jit", "cond", "loop", "loop_over"],
  "torch": ["vmap"],
}  # fmt: skip


class Exporting:
  """Runs a framework's programs, and says what steps they may have."""

  ALWAYS_TRACES = True

  def __init__(self, framework):
    self._framework, self.STEPS = framework, STEPS[framework.NAME]
    self.NAME, self.NOT_AROUND = framework.NAME, framework.NOT_AROUND

  def load(self, source):
    module = self._framework.load(source)
    newest = next(reversed(loaded.portable_files.values()))
    self._library = onnxruntime.library_for(newest.path)
    return module

  def run(self, function, arrays, dtypes):
    export = importlib.import_module("tf_opkit.onnx").export
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.register_custom_ops_library(self._library)
    with (
      tempfile.TemporaryDirectory() as folder,
      self._framework.as_model(function, dtypes) as model,
    ):
      export(model, file := f"{folder}/model.onnx", tuple(arrays), check=False)
      session = runtime.InferenceSession(file, options)
    given = dict(zip("xw", arrays, strict=True))
    return session.run(
      None, {x.name: given[x.name] for x in session.get_inputs()}
    )
