"""Writes exports from PyTorch, JAX, LiteRT and ONNX, or runs them, for .ci/released.

Usage: stored_exports.py (write | built | rebuilt). It writes with the release that is
unpacked in source/. `rebuilt` builds the same sources with this checkout.
"""

import importlib
import importlib.util
import os
import pathlib
import subprocess
import sys
from typing import Any

import numpy as np

import tf_opkit
import tf_opkit.jax
import tf_opkit.torch

jax, torch = importlib.import_module("jax"), importlib.import_module("torch")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_HAS_ONNX = bool(importlib.util.find_spec("tf_opkit.onnx"))
_SOURCE = "my_ops/portable/soft_clip.cc"
_X = np.array([[1, -3], [0, 6]], np.float32)
_LIMIT = 3.0
_Y = _X / (1 + abs(_X) / _LIMIT)
_SLOPE = 1 / (1 + abs(_X) / _LIMIT) ** 2


def _build(name: str) -> None:
  command = [sys.executable, "-m", "tf_opkit", "build", _SOURCE, "-o"]
  subprocess.check_call([*command, f"{name}.so"])
  subprocess.check_call([*command, f"{name}_litert.so", "--litert"])
  if _HAS_ONNX:
    subprocess.check_call([*command, f"{name}_onnxruntime.so", "--onnxruntime"])


def _in_tensorflow(name: str) -> Any:
  tf = importlib.import_module("tensorflow")
  op = tf_opkit.load_library(f"{name}.so").soft_clip
  return tf.function(
    lambda x: op(x, _LIMIT), [tf.TensorSpec(_X.shape)], autograph=False
  )


def _export_to_onnx(function: Any) -> None:
  importlib.import_module("tf_opkit.onnx").export(function, "model.onnx")


def _write() -> None:
  _build("built")
  in_torch = tf_opkit.torch.load_library("built.so").soft_clip
  methods = {"forward": lambda _, x: in_torch(x, _LIMIT)}
  model = type("Model", (torch.nn.Module,), methods)()
  torch.export.save(
    torch.export.export(model, (torch.tensor(_X),)), "model.pt2"
  )

  in_jax = tf_opkit.jax.load_library("built.so").soft_clip
  exported = jax.export.export(jax.jit(lambda x: in_jax(x, _LIMIT)))(_X)
  pathlib.Path("model.jax").write_bytes(exported.serialize(vjp_order=1))

  tf = importlib.import_module("tensorflow")
  module = tf.Module()
  module.f = _in_tensorflow("built")
  tf.saved_model.save(module, "for_litert")
  converter = tf.lite.TFLiteConverter.from_saved_model("for_litert")
  converter.allow_custom_ops = True
  pathlib.Path("model.tflite").write_bytes(converter.convert())
  if _HAS_ONNX:
    _export_to_onnx(module.f)


def _close(found: Any, wanted: Any) -> None:
  np.testing.assert_allclose(found, wanted, rtol=1e-6)


def _read(name: str) -> None:
  if name == "rebuilt":
    _build(name)
  tf_opkit.torch.load_library(f"{name}.so")
  x = torch.tensor(_X, requires_grad=True)
  (y := torch.export.load("model.pt2").module()(x)).sum().backward()
  _close(y.detach(), _Y)
  _close(x.grad, _SLOPE)

  tf_opkit.jax.load_library(f"{name}.so")
  data = bytearray(pathlib.Path("model.jax").read_bytes())
  call = jax.export.deserialize(data).call
  _close(call(_X), _Y)
  _close(jax.grad(lambda x: call(x).sum())(_X), _SLOPE)

  litert = importlib.import_module("ai_edge_litert.interpreter")
  delegates = [litert.load_delegate(f"./{name}_litert.so")]
  model = litert.Interpreter("model.tflite", experimental_delegates=delegates)
  _close(model.get_signature_runner()(x=_X)["output_0"], _Y)

  # A library from before exports to ONNX serves them too, with no rebuild.
  if not os.path.exists("model.onnx"):
    _export_to_onnx(_in_tensorflow(name))
  if not os.path.exists(file := f"./{name}_onnxruntime.so"):
    subprocess.check_call(
      [sys.executable, "-m", "tf_opkit", "build", "--onnxruntime", f"{name}.so"]
    )
  runtime = importlib.import_module("onnxruntime")
  options = runtime.SessionOptions()
  options.register_custom_ops_library(file)
  session = runtime.InferenceSession("model.onnx", options)
  _close(session.run(None, {"x": _X})[0], _Y)


if __name__ == "__main__":
  _write() if sys.argv[1] == "write" else _read(sys.argv[1])
