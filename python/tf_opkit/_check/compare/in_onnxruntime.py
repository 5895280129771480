"""Runs one call of a portable op in ONNX Runtime, with no exporter or TensorFlow."""

import importlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf_opkit._opdef import onnx_models
from tf_opkit._runtime.opdef import specs

_OLDEST = 1, 18


def _model(
  signature: specs.Signature, values: Mapping[str, Any]
) -> tuple[bytes, list[str]]:
  """Returns a model of the op, and its outputs' types.

  ONNX Runtime's Python has no bfloat16, so the model takes and gives float32 for it.
  """
  inputs, outputs = (
    {
      f"{letter}{i}": name
      for i, name in enumerate(x for arg in args for x in arg.types(values))
    }
    for letter, args in (("x", signature.inputs), ("y", signature.outputs))
  )
  types = inputs | outputs
  narrow = {x: f"narrow_{x}" for x in types if types[x] == "bfloat16"}
  types |= dict.fromkeys(narrow, "float32")
  types |= dict.fromkeys(narrow.values(), "bfloat16")

  def cast(source: str, result: str) -> onnx_models.Node:
    to = onnx_models.TYPE_NAMES.index(types[result])
    return onnx_models.Node("Cast", [source], [result], {"to": to})

  own = ([narrow.get(x, x) for x in names] for names in (inputs, outputs))
  nodes = [
    *(cast(x, narrow[x]) for x in inputs if x in narrow),
    onnx_models.node_of(signature, values, *own),
    *(cast(narrow[y], y) for y in outputs if y in narrow),
  ]
  model = onnx_models.model(nodes, [*inputs], [*outputs], types)
  return model, [*outputs.values()]


def _fed(array: Any) -> Any:
  if array.dtype.kind in "OS":
    return np.vectorize(bytes.decode, [object])(array.astype(object))
  return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _read(array: Any, name: str) -> Any:
  if name == "string":
    return np.vectorize(str.encode, [object])(array)
  if name == "bfloat16":
    return array.astype(importlib.import_module("ml_dtypes").bfloat16)
  return array


def run(
  signature: specs.Signature,
  values: Mapping[str, Any],
  arrays: Sequence[Any],
  file: str,
) -> list[Any] | None:
  """Returns the outputs, or None for a call that is past a limit of ONNX Runtime."""
  os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
  try:
    runtime = importlib.import_module("onnxruntime")
  except ImportError:
    return None
  if tuple(map(int, runtime.__version__.split(".")[:2])) < _OLDEST:
    return None
  model, types = _model(signature, values)
  options = runtime.SessionOptions()
  options.register_custom_ops_library(file)
  session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
  try:
    found = session.run(None, {f"x{i}": _fed(x) for i, x in enumerate(arrays)})
  except UnicodeDecodeError:  # Its Python takes and gives only UTF-8.
    return None
  return list(map(_read, found, types))
