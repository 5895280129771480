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

from ..portable import batches, functions, gradients, identity, table
from ..portable.portable_op import Op
from . import jax_arguments, jax_call, jax_primitive

# For each custom call, the library whose handler XLA has. XLA takes no second.
_handlers: dict[str, ctypes.CDLL] = {}


def _serve(
  target: str, name: str, op: Op, adapter: Callable[[], ctypes.CDLL]
) -> str:
  """Has the custom call `target` run an op, and returns the name that a call gives."""
  earlier = _handlers.get(target)
  # A rebuild is served by the adapter that has the target.
  is_adapter = earlier and hasattr(earlier, "opkit_xla_serve")
  code, key, handlers = op.entry.serve_ffi(
    op, lambda: earlier if earlier and is_adapter else adapter(), name
  )
  if _handlers.setdefault(target, code) is not code:
    raise ValueError("has changed since it was loaded. Restart Python.")
  if earlier:
    return key
  for platform, handler in handlers.items():
    jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform)
  with contextlib.suppress(
    ImportError, AttributeError
  ):  # It has no public list.
    export = importlib.import_module("jax._src.export._export")
    export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(target)
  return key


def _let_export(result: Any, name: str) -> None:
  jax.export.register_namedtuple_serialization(result, serialized_name=name)


def _module_of(
  name: str,
  ops: Mapping[str, Op],
  adapter: Callable[[], ctypes.CDLL],
  earlier: types.ModuleType | None,
) -> types.ModuleType:
  old = identity.name_in_old_exports("jax", ops)
  keys = {}
  for op in ops.values():
    target = jax_primitive.target(op.name)
    keys[op.name] = _serve(target, f"jax/{op.name}", op, adapter)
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
      keys[op.name],
      op.signature.node_def(values),
      results,
      batches.item_ranks(op, op.signature.inputs, values),
      batches.item_ranks(op, op.signature.outputs, values),
      bool(op.summed) and not batches.are_sums_unused(),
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
