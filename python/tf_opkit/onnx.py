"""Exports models with portable ops to ONNX. This module imports no framework."""

import os
import pathlib
from collections.abc import Sequence
from typing import Any

try:
  from tf_opkit._onnx import exporting
except ModuleNotFoundError as error:
  if error.name not in ("onnx", "numpy"):
    raise
  raise ModuleNotFoundError(
    "tf_opkit.onnx needs onnx. Run: pip install onnx onnxruntime", name="onnx"
  ) from None

__all__ = ["export"]


def export(
  model: Any,
  path: str | os.PathLike[str],
  inputs: Any = None,
  *,
  shapes: Sequence[Sequence[int | str | None]] | None = None,
  opset: int | None = None,
  check: bool = True,
) -> None:
  """Writes a model for inference in ONNX Runtime, with its framework's exporter.

  It runs the model. If ONNX Runtime is installed, it then compares the export's
  results with the model's. After any error, `path` is as it was.

  Args:
    model: A Keras 3 model on any back end, a `tf.function`, a `torch.nn.Module`, or a
      result of `jax.jit`.
    path: The file to write. Weights of 2 GB or more go beside it, in PATH.data.
    inputs: An example of the model's argument, or a tuple of several arguments. Each
      is an array or a tensor, or nested lists and dicts of those. Other values become
      constants. A built Keras model, or a `tf.function` with an input signature, needs
      none, and then runs on random values.
    shapes: A shape for each tensor in `inputs`, with a dict's tensors in the order of
      their keys. A size that is None or a name is dynamic, and sizes with the same
      name are equal. The default is what the model declares, or else the examples'
      own shapes.
    opset: The version of ONNX's own ops. The default is the exporter's.
    check: Whether to compare the results.

  Raises:
    NotImplementedError: The model has a classic op, or another that ONNX Runtime
      cannot run.
    RuntimeError: ONNX Runtime cannot load the export, or gives other results.
    ImportError: The framework's exporter is not installed.
  """
  file = pathlib.Path(os.fsdecode(path))
  exporting.export(model, file, inputs, shapes, opset, check)
