"""Runs an exported model in ONNX Runtime, and compares it with the original."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from tf_opkit._load import onnxruntime as libraries
from tf_opkit._onnx import graphs
from tf_opkit._onnx.signature import Array
from tf_opkit._runtime.portable.portable_op import Op

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_NARROW = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
# Errors, as shares of an output's largest value. A GPU may multiply in TF32.
_TOLERANCE, _NARROW_TOLERANCE, _NOISE = 2e-3, 5e-2, 1e-6

Sample = tuple[Mapping[str, Array], Mapping[str, Array]]  # Inputs and results.


def _tolerance(model: Any) -> float:
  types = set()
  for graph in graphs.graphs_of(model):
    types |= {x.data_type for x in getattr(graph, "initializer", ())}
    types |= {x.type.tensor_type.elem_type for x in graph.value_info}
    types |= {x.i for y in graph.node for x in y.attribute if x.name == "to"}
  types |= {x.type.tensor_type.elem_type for x in model.graph.input}
  return _NARROW_TOLERANCE if types.intersection(_NARROW) else _TOLERANCE


def _texts(array: Array) -> list[str]:
  return [x.decode() if isinstance(x, bytes) else x for x in array.flat]


def _difference(actual: Array, expected: Array, tolerance: float | None) -> str:
  """Says how two results differ. With no tolerance, only their types must agree."""
  if actual.dtype != expected.dtype:
    return f"is {actual.dtype}, and should be {expected.dtype}"
  if tolerance is None:
    return ""
  if actual.shape != expected.shape:
    return f"has the shape {actual.shape}, and should have {expected.shape}"
  if expected.dtype.kind == "O":
    wrong = np.not_equal(
      *(np.array(_texts(x), object) for x in (actual, expected))
    )
  elif expected.dtype.kind in "biu":
    wrong = actual != expected
  else:
    found, wanted = actual.astype(float), expected.astype(float)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    limit = tolerance * largest + _NOISE
    wrong = ~np.isclose(found, wanted, 0, limit, equal_nan=True)
  if not wrong.any():
    return ""
  first = np.flatnonzero(wrong)[0]
  return (
    f"differs in {wrong.sum()} of {wrong.size} values. One is "
    f"{actual.flat[first]}, and should be {expected.flat[first]}"
  )


def _fed(array: Array) -> Array:
  if array.dtype.kind != "O":
    return array
  return np.array(_texts(array), object).reshape(array.shape)


def check(
  file: str, model: Any, ops: Sequence[Op], samples: Sequence[Sample]
) -> None:
  """Raises RuntimeError unless the model in `file` gives the samples' results."""
  import onnxruntime

  options = onnxruntime.SessionOptions()
  options.log_severity_level = 4  # Errors are raised too.
  for library in dict.fromkeys(map(libraries.library_of, ops)):
    options.register_custom_ops_library(library)
  is_repeatable = not any(op.is_stateful for op in ops) and not any(
    node.op_type.startswith(_RANDOM) and not node.domain
    for node in graphs.nodes_of(model)
  )
  tolerance = _tolerance(model) if is_repeatable else None
  title = f"ONNX Runtime {onnxruntime.__version__}"
  try:
    session = onnxruntime.InferenceSession(
      file, options, ["CPUExecutionProvider"]
    )
  except Exception as error:  # Its errors have no common class.
    raise RuntimeError(f"{title} cannot load the export: {error}") from error
  for inputs, results in samples:
    shapes = ", ".join(f"{k} of shape {x.shape}" for k, x in inputs.items())
    feed = {x.name: _fed(inputs[x.name]) for x in session.get_inputs()}
    try:
      found = session.run(list(results), feed)
    except Exception as error:
      raise RuntimeError(
        f"{title} cannot run the export on {shapes}: {error}"
      ) from error
    for (name, expected), actual in zip(results.items(), found, strict=True):
      if difference := _difference(actual, expected, tolerance):
        raise RuntimeError(
          f"The export is wrong in {title}. On {shapes}, {name} {difference}. The "
          "exporter may have fixed a size or a branch. If the difference is only "
          "rounding, pass check=False."
        )
