"""Drives the exporter of PyTorch that is based on `torch.export`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnxscript  # noqa: F401  # PyTorch would import it only much later.
import torch

from tf_opkit._onnx.signature import Array, Input
from tf_opkit._runtime.hosts import torch_arguments, torch_onnx
from tf_opkit._runtime.portable.portable_op import Op


def to_tensor(array: Array, model: Any) -> Any:
  """Returns a copy of an array, on the device of a module's weights."""
  device = next(
    (x.device for x in (*model.parameters(), *model.buffers())), None
  )
  dtype = torch_arguments.dtype_of(array.dtype.name)
  wide = array.astype(np.float32) if dtype == torch.bfloat16 else array
  return torch.tensor(wide, dtype=dtype, device=device)


def to_array(tensor: Any) -> Array:
  """Returns a tensor's values."""
  tensor = torch.as_tensor(tensor).detach().cpu()
  if tensor.dtype == torch.bfloat16:
    return np.asarray(tensor.float().numpy(), "bfloat16")
  return np.asarray(tensor.numpy())


@contextlib.contextmanager
def inferring(model: Any) -> Iterator[None]:
  """Puts a module in evaluation mode for a while."""
  modes = {module: module.training for module in model.modules()}
  model.eval()
  try:
    yield
  finally:
    for module, mode in modes.items():
      module.training = mode


def convert(
  original: Any,
  function: Callable[..., list[Any]],
  inputs: Sequence[Input],
  arrays: Sequence[Array],
  outputs: Sequence[str],
  opset: int | None,
) -> tuple[Any, Mapping[str, Op]]:
  """See `exporting.Framework`."""

  class Flat(torch.nn.Module):  # type: ignore[misc]
    def forward(self, *tensors: Any) -> Any:
      return tuple(function(*tensors))

  flat = Flat().eval()
  flat.model = original  # Its weights become initializers.
  sizes = tuple({i: x.named_shape[i] for i in x.dynamic_axes} for x in inputs)
  operators = torch_onnx.operators.values()
  program = torch.onnx.export(
    flat,
    tuple(to_tensor(array, original) for array in arrays),
    dynamo=True,
    verbose=False,
    opset_version=opset,
    input_names=[x.name for x in inputs],
    output_names=outputs,
    dynamic_shapes=(sizes,) if any(sizes) else None,
    custom_translation_table={
      x.tracked: torch_onnx.translation(x) for x in operators
    },
  )
  return program.model_proto, {x.op.name: x.op for x in operators}
