"""Runs portable ops in another host, for hosts.py. It imports no TensorFlow."""

import ctypes
import functools
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_opkit._binary import elf
from tf_opkit._check.compare import children, in_onnxruntime
from tf_opkit._load import adapters, loaded, other_hosts
from tf_opkit._runtime.opdef import signatures
from tf_opkit._runtime.portable import gradients, identity, table

_Function = Callable[[Sequence[Any]], list[Any]]


class _Inputs(NamedTuple):
  """A call's tensors, and the gradient to take."""

  arrays: Sequence[Any]
  sources: Sequence[int]  # The inputs to differentiate with respect to.
  weights: Mapping[int, Any]  # The incoming gradients, by output.


def _in_jax(function: _Function, call: _Inputs) -> list[Any]:
  arrays, sources, weights = call
  jax = importlib.import_module("jax")

  def of_sources(*some: Any) -> list[Any]:
    given = dict(zip(sources, some, strict=True))
    found = function([given.get(i, x) for i, x in enumerate(arrays)])
    return [found[i] for i in weights]

  slopes: Sequence[Any] = ()
  # The weights are real, so JAX's result is the conjugate of TensorFlow's.
  if sources:
    slopes = jax.vjp(of_sources, *(arrays[i] for i in sources))[1](
      [*weights.values()]
    )
  return [
    *map(np.asarray, function(arrays)),
    *(np.asarray(x).conj() for x in slopes),
  ]


def _in_torch(function: _Function, call: _Inputs) -> list[Any]:
  arrays, sources, weights = call
  torch = importlib.import_module("torch")
  bfloat16 = importlib.import_module("ml_dtypes").bfloat16

  def tensor(array: Any) -> Any:
    if array.dtype == bfloat16:
      return torch.tensor(np.asarray(array, np.float32)).bfloat16()
    return torch.tensor(array)

  def array(tensor: Any) -> Any:
    if tensor.dtype == torch.bfloat16:
      return tensor.float().numpy(force=True).astype(bfloat16)
    return tensor.numpy(force=True)

  inputs = [
    tensor(x).requires_grad_(i in sources) for i, x in enumerate(arrays)
  ]
  found = function(inputs)
  if sources:
    live = [i for i in weights if found[i].requires_grad]
    found += torch.autograd.grad(
      [found[i] for i in live],
      [inputs[i] for i in sources],
      [tensor(weights[i]) for i in live],
      materialize_grads=True,
    )
  return list(map(array, found))


@functools.cache
def _code(path: str, data: bytes) -> ctypes.CDLL:
  return other_hosts.load(elf.Elf(path), data)


def _load(host: str, path: str, data: bytes) -> tuple[ctypes.CDLL, Any]:
  # Each library replaces the last, as two may have ops of the same name.
  build = identity.Build(__name__, loaded.digest(data).hex(), "_checked")
  code, adapter = _code(path, data), adapters.for_library(path)
  return code, other_hosts.host_module(host).module_of(code, adapter, build)


def _answer(
  host: str,
  path: str,
  data: bytes,
  name: str,
  values: dict[str, Any],
  *rest: Any,
) -> list[Any] | None:
  if host == "onnxruntime":
    op = table.ops_of(_code(path, data))[name]
    return in_onnxruntime.run(op.signature, values, *rest)
  try:
    code, module = _load(host, path, data)
  except ImportError:  # That release of the framework is too old.
    return None
  signature = table.ops_of(code)[name].signature

  def function(tensors: Sequence[Any]) -> list[Any]:
    inputs = gradients.grouped(signature.inputs, values, tensors)
    given = {
      x.name: inputs[x.name] if x.is_list else inputs[x.name][0]
      for x in signature.inputs
    }
    given |= {attr: values[attr] for attr in signature.given_attrs}
    call = getattr(module, signatures.function_name(name))
    result = call(**{signatures.identifier(k): v for k, v in given.items()})
    outputs = zip(
      signature.outputs,
      result if signature.outputs[1:] else [result],
      strict=True,
    )
    return [
      y for arg, each in outputs for y in (each if arg.is_list else [each])
    ]

  return (_in_jax if host == "jax" else _in_torch)(function, _Inputs(*rest))


if __name__ == "__main__":
  children.serve(functools.partial(_answer, sys.argv[1]))
