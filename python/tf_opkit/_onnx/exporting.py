"""The steps of an export: run the model, convert it, check the result, and write it."""

import functools
import importlib
import importlib.util
import os
import pathlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol

import numpy as np
import onnx

from tf_opkit._onnx import checking, graphs, models, samples, signature
from tf_opkit._onnx.signature import Array, Input, Size
from tf_opkit._runtime.portable.portable_op import Op

_EXPORTERS = {"tensorflow": "tf2onnx", "jax": "jax2onnx", "torch": "onnxscript"}
_MOST_BYTES = 2**31 - 2**26  # Of the weights, in one protocol buffer.


class Framework(Protocol):
  """A module from_*.py."""

  def to_tensor(self, array: Array, model: Any) -> Any: ...

  def to_array(self, tensor: Any) -> Array: ...

  def inferring(self, model: Any) -> AbstractContextManager[None]: ...

  def convert(
    self,
    original: Any,
    function: Callable[..., list[Any]],
    inputs: Sequence[Input],
    arrays: Sequence[Array],
    outputs: Sequence[str],
    opset: int | None,
  ) -> tuple[Any, Mapping[str, Op]]:
    """Returns a ModelProto, and by name the portable ops that it may have.

    Args:
      original: The user's model.
      function: Calls it. It takes and returns tensors.
      inputs: Those of the function.
      arrays: An example of each, in which no dynamic size is 1.
      outputs: A name for each result.
      opset: The version of ONNX's own ops, or None for the exporter's default.
    """


def _framework(name: str) -> Framework:
  if name not in _EXPORTERS:
    raise ValueError(f"Keras's {name} back end has no exporter to ONNX.")
  if not importlib.util.find_spec(exporter := _EXPORTERS[name]):
    raise ImportError(
      f"Exporting this model needs {exporter}. Run: pip install {exporter}"
    )
  module: Any = importlib.import_module(f"tf_opkit._onnx.from_{name}")
  return module  # type: ignore[no-any-return]


def _describe(framework: Framework, original: Any, value: Any) -> Input:
  """Reads an example or a spec."""
  if isinstance(value, np.ndarray | np.generic):
    value = framework.to_tensor(np.asarray(value), original)
  if hasattr(value, "numpy") or hasattr(value, "devices"):
    array = framework.to_array(value)
    return Input("", array.shape, array.dtype, array)
  dtype = getattr(value.dtype, "name", value.dtype)
  has_rank = getattr(value.shape, "rank", 0) is not None
  shape: Any = list(value.shape) if has_rank else None
  name = getattr(value, "name", None) or ""
  return Input(name, shape, np.dtype("O" if dtype == "string" else dtype), None)


def _first_sample(
  inputs: Sequence[Input], run: Callable[[Sequence[Array]], checking.Sample]
) -> checking.Sample:
  errors = []
  for arrays in samples.candidates(inputs):
    try:
      return run(arrays)
    except Exception as error:
      if all(x.example is not None for x in inputs):
        raise
      errors.append(error)
  raise ValueError(
    f"The model fails on random inputs, so pass examples as `inputs`: {errors[0]}"
  ) from errors[0]


def _save(model: Any, file: pathlib.Path) -> None:
  weights = [
    x for y in graphs.graphs_of(model) for x in getattr(y, "initializer", ())
  ]
  onnx.save_model(
    model,
    file,
    format="protobuf",
    save_as_external_data=sum(len(x.raw_data) for x in weights) > _MOST_BYTES,
    location=f"{file.name}.data",
  )


def export(
  original: Any,
  path: pathlib.Path,
  given: Any,
  shapes: Sequence[Sequence[Size]] | None,
  opset: int | None,
  check: bool,
) -> None:
  """See `tf_opkit.onnx.export`."""
  model = models.read(original)
  framework = _framework(model.framework)
  if path.is_dir() or not path.parent.is_dir():
    raise ValueError(f"{path} must name a file in a directory that exists.")
  if given is None and model.declared is None:
    raise ValueError(
      "The model does not say what it takes. Pass an example as `inputs`."
    )
  given = model.declared if given is None else given
  arguments = given if type(given) is tuple else (given,)
  describe = functools.partial(_describe, framework, original)
  inputs = signature.inputs_of(
    model.parameters, arguments, model.declared, shapes, describe
  )
  names = [x.name for x in inputs]

  def results(tensors: Sequence[Any]) -> list[tuple[str, Any]]:
    found = model.call(*signature.replaced(arguments, iter(tensors)))
    return list(signature.tensors_in(found, "output"))

  def function(*tensors: Any) -> list[Any]:
    return [tensor for _, tensor in results(tensors)]

  def run(arrays: Sequence[Array]) -> checking.Sample:
    found = results([framework.to_tensor(x, original) for x in arrays])
    keys = signature.distinct([name for name, _ in found], names)
    values = [framework.to_array(tensor) for _, tensor in found]
    return dict(zip(names, arrays, strict=True)), dict(
      zip(keys, values, strict=True)
    )

  check = check and bool(importlib.util.find_spec("onnxruntime"))
  with framework.inferring(original):
    tried = [_first_sample(inputs, run)]
    arrays, outputs = list(tried[0][0].values()), list(tried[0][1])
    if not outputs:
      raise ValueError("The model returns no tensor.")
    traced = samples.resized(inputs, arrays, least=2)
    # Other sizes show whether the exporter fixed one. The model may reject them.
    if check and any(x.dynamic_axes for x in inputs):
      with suppress(Exception):
        tried.append(run(samples.resized(inputs, traced)))
    converted, known = framework.convert(
      original, function, inputs, traced, outputs, opset
    )
  ops = graphs.complete(converted, known)
  with tempfile.TemporaryDirectory(prefix=".opkit", dir=path.parent) as folder:
    _save(converted, file := pathlib.Path(folder, path.name))
    if check:
      checking.check(str(file), converted, ops, tried)
    for written in sorted(file.parent.iterdir(), reverse=True):
      os.replace(written, path.with_name(written.name))
