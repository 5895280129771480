"""JAX as a host."""

import contextlib
import ctypes
import functools
import importlib
import types
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.ffi

from . import (
  functions,
  gradients,
  jax_sharding,
  signatures,
  table,
  xla,
)
from .jax_call import Call, is_inexact
from .portable_op import Op


class _Library:
  """A library's ops, under one name in XLA."""

  def __init__(
    self, ops: Mapping[str, Op], adapter: Callable[[], ctypes.CDLL]
  ) -> None:
    self.name, self._ops = functions.name_for("jax", ops), ops
    self._gradients = {name: gradients.of(op, ops) for name, op in ops.items()}
    handlers = {}
    for op in ops.values():
      if op.entry:
        xla.serve(adapter(), self._key(op), op)
        handlers = {
          "cpu": adapter().opkit_ffi_cpu,
          "CUDA": adapter().opkit_ffi_cuda,
        }
      else:
        handlers = {"cpu": op.code.opkit_ffi_1}
    for platform, handler in handlers.items():
      capsule = jax.ffi.pycapsule(handler)
      jax.ffi.register_ffi_target(self.name, capsule, platform=platform)
    # jax.export has no public list. The name changes with the ops' form.
    with contextlib.suppress(ImportError, AttributeError):
      export = importlib.import_module("jax._src.export._export")
      export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(self.name)

  def _key(self, op: Op) -> str:
    return f"{self.name}/{op.name}" if op.entry else f"{op.name}\0"

  def function(self, op: Op) -> functions.Function:
    """Returns the function of an op."""
    parameters, result = functions.parameters(op), functions.result_type(op)
    parts = [*(arg.name for arg in op.signature.inputs), *op.signature.attrs]
    in_specs = {signatures.identifier(part): part for part in parts}

    def function(*arguments: Any, **keywords: Any) -> Any:
      with functions.naming(op):
        given = parameters.bind(*arguments, **keywords).arguments
      found = self._call(op, {in_specs[k]: v for k, v in given.items()})
      outputs = [
        each if arg.is_list else each[0]
        for arg, each in zip(op.signature.outputs, found, strict=True)
      ]
      return result(*outputs) if outputs[1:] else outputs[0]

    vars(function)["__signature__"] = parameters
    return function

  def _call(self, op: Op, given: Mapping[str, Any]) -> list[list[Any]]:
    if obstacle := op.obstacle():
      raise NotImplementedError(f"JAX cannot run {op.name}, as {obstacle}.")
    with functions.naming(op):
      call = Call(op, given)
    bind = functools.partial(call.bind, self.name, self._key(op))
    # Before the rule for the gradient, so that JAX sums what must be summed.
    axes = frozenset[Any]().union(*map(jax_sharding.varying, call.arrays))
    arrays = [jax_sharding.vary(array, axes) for array in call.arrays]
    if any(map(is_inexact, call.results)) and arrays:
      bind = call.with_gradient(bind, self._gradients[op.name], self._call)
    else:
      arrays = list(map(jax.lax.stop_gradient, arrays))
    found = gradients.grouped(op.signature.outputs, call.values, bind(*arrays))
    return list(found.values())


def module_of(
  code: ctypes.CDLL, adapter: Callable[[str], ctypes.CDLL]
) -> types.ModuleType:
  """Returns a loaded library's functions. `adapter` loads one by its name."""
  ops = table.ops_of(code)
  library = _Library(ops, functools.partial(adapter, "xla"))
  return functions.module_of(library.name, ops, library.function)
