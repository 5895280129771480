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

from ..portable import functions, gradients, identity, table, xla
from ..portable.portable_op import Op
from . import jax_arguments, jax_call, jax_primitive

# For each custom call, the library whose handler XLA has. XLA takes no second.
_handlers: dict[str, ctypes.CDLL] = {}


def _key(op: Op) -> str:
  return f"jax/{op.name}" if op.entry else f"{op.name}\0"


def _serve(
  target: str, key: str, op: Op, adapter: Callable[[], ctypes.CDLL]
) -> None:
  """Has the custom calls of `target` that give `key` run an op."""
  code = _handlers.get(target) or (adapter() if op.entry else op.code)
  if op.entry and hasattr(code, "opkit_xla_serve"):
    xla.serve(code, key, op)
    handlers = {"cpu": code.opkit_ffi_cpu, "CUDA": code.opkit_ffi_cuda}
  elif code is op.code:
    handlers = {"cpu": code.opkit_ffi_1}
  else:
    raise ValueError("has changed since it was loaded. Restart Python.")
  if target in _handlers:
    return
  _handlers[target] = code
  for platform, handler in handlers.items():
    jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform)
  with contextlib.suppress(
    ImportError, AttributeError
  ):  # It has no public list.
    export = importlib.import_module("jax._src.export._export")
    export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(target)


def _let_export(result: Any, name: str) -> None:
  jax.export.register_namedtuple_serialization(result, serialized_name=name)


def _module_of(
  name: str,
  ops: Mapping[str, Op],
  adapter: Callable[[], ctypes.CDLL],
  earlier: types.ModuleType | None,
) -> types.ModuleType:
  old = identity.name_in_old_exports("jax", ops)
  for op in ops.values():
    _serve(jax_primitive.target(op.name), _key(op), op, adapter)
    if old:
      _serve(old, f"{old}/{op.name}", op, adapter)
  if earlier:
    jax.clear_caches()  # They hold what the last build's declarations said.
  declared = {name: gradients.of(op, ops) for name, op in ops.items()}

  def run(op: Op, given: Mapping[str, Any]) -> list[list[Any]]:
    if obstacle := op.obstacle():
      raise NotImplementedError(f"JAX cannot run {op.name}, as {obstacle}.")
    arrays, constants, values, results = jax_arguments.check(op, given)
    kernel = jax_primitive.Kernel(
      op.name,
      _key(op),
      op.signature.node_def(values),
      results,
      op.is_elementwise,
    )
    call = jax_call.Call(op, kernel, constants, values, declared[op.name], run)
    try:
      return list(jax_call.compiled(call)(*arrays))
    except TypeError as error:
      if "forward-mode" not in str(error):
        raise
      message = f"{op.name} has no forward mode in JAX. Use reverse mode."
      raise TypeError(message) from error

  def make(op: Op) -> Any:
    names = functions.argument_names(op)
    result = functions.result_type("jax", op, _let_export)

    def call(*values: Any) -> Any:
      found = run(op, dict(zip(names, values, strict=True)))
      return functions.result(op, found, result._make)

    function = functions.define(
      op, "  return _call({arguments})", {"_call": call}
    )
    function.Output = result
    return function

  return functions.module_of(name, ops, make, earlier)


def module_of(
  code: ctypes.CDLL,
  adapter: Callable[[str], ctypes.CDLL],
  build: identity.Build,
) -> types.ModuleType:
  """Returns a loaded library's functions. `adapter` loads one by its name."""
  ops, xla_adapter = table.ops_of(code), functools.partial(adapter, "xla")
  make = functools.partial(_module_of, build.module, ops, xla_adapter)
  return identity.load("jax", build, ops, make)
