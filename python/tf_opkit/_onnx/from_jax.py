"""Drives jax2onnx."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax2onnx
import numpy as np

from tf_opkit._onnx.signature import Array, Input
from tf_opkit._runtime.hosts import jax_onnx
from tf_opkit._runtime.portable.portable_op import Op

to_array = np.asarray


def to_tensor(array: Array, _: object) -> Any:
  """Returns a copy of an array, in 32 bits unless JAX has 64."""
  return jax.numpy.asarray(array)


def inferring(_: object) -> contextlib.AbstractContextManager[None]:
  """A function has no training mode."""
  return contextlib.nullcontext()


def convert(
  original: Any,
  function: Callable[..., list[Any]],
  inputs: Sequence[Input],
  arrays: Sequence[Array],
  outputs: Sequence[str],
  opset: int | None,
) -> tuple[Any, Mapping[str, Op]]:
  """See `exporting.Framework`."""
  del original, arrays
  jax_onnx.register()
  model = jax2onnx.to_onnx(
    function,
    [jax.ShapeDtypeStruct(tuple(x.named_shape), x.dtype) for x in inputs],
    input_names=[x.name for x in inputs],
    **({"opset": opset} if opset else {}),
  )
  # Its `output_names` cannot name an input, or one value twice.
  for value, name in zip(model.graph.output, outputs, strict=True):
    model.graph.node.add(op_type="Identity", input=[value.name], output=[name])
    if all(value.name != x.name for x in model.graph.input):
      model.graph.value_info.append(value)
    value.name = name
  return model, jax_onnx.ops
