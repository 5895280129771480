"""Runs a function of TensorFlow's in ONNX Runtime, as a user's export of it would."""

import functools
import importlib
import importlib.util
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tf_opkit._load import onnxruntime, other_hosts


def require() -> None:
  """Raises ImportError unless ONNX Runtime and the exporter are installed."""
  if not importlib.util.find_spec("tf2onnx"):
    raise ImportError("It needs an exporter. Run: pip install tf2onnx")
  os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
  importlib.import_module("onnxruntime")


def bound(
  function: Any, inputs: Sequence[Any], libraries: Iterable[str]
) -> Callable[[], Any]:
  """Exports a `tf.function`, and returns what runs it with the optimiser on."""
  runtime = importlib.import_module("onnxruntime")
  exporting = importlib.import_module("tf_opkit._onnx.exporting")
  options = runtime.SessionOptions()
  # Otherwise its idle threads would slow down whatever is timed next.
  options.add_session_config_entry("session.force_spinning_stop", "1")
  for library in map(other_hosts.portable_file, libraries):
    options.register_custom_ops_library(onnxruntime.temporary(library))
  with tempfile.TemporaryDirectory() as folder:
    file = pathlib.Path(folder, "model.onnx")
    exporting.export(function, file, tuple(inputs), None, None, check=False)
    session = runtime.InferenceSession(file, options, ["CPUExecutionProvider"])
  pairs = zip(session.get_inputs(), inputs, strict=True)
  feed = {info.name: tensor.numpy() for info, tensor in pairs}
  return functools.partial(session.run, None, feed)
