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

from ..opdef import signatures
from ..portable import batches, functions, gradients, identity, table
from ..portable.portable_op import Op
from . import jax_arguments, jax_call, jax_primitive

# For each custom call, the library whose handler XLA has. XLA takes no second.
_handlers: dict[str, ctypes.CDLL] = {}

# JAX's own cache spares a usual call all checks. Others are checked before `jit`.
_BODY = """
  try:
    return (_jitted if {is_usual} else _call)({arguments})
  except _TypeError as _error:
    _explain(_error)
    raise
"""


def _is_key(value: Any) -> bool:
  """Whether `jit` tells a static value from all others, unlike NaN, -0.0 or (True,)."""
  if type(value) is float:
    return value > 0 or value < 0
  return value is None or type(value) in (int, bool, str)


def _explain(op: Op, error: TypeError) -> None:
  if "forward-mode" in str(error):
    message = f"{op.name} has no forward mode in JAX. Use reverse mode."
    raise TypeError(message) from error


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

  def bound(
    op: Op, given: Mapping[str, Any]
  ) -> tuple[jax_call.Call, list[Any]]:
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
    gradient = declared[op.name]
    return jax_call.Call(op, kernel, constants, values, gradient, run), arrays

  def run(op: Op, given: Mapping[str, Any]) -> list[list[Any]]:
    call, arrays = bound(op, given)
    return list(jax_call.compiled(call)(*arrays))

  def make(op: Op) -> Any:
    names = functions.argument_names(op)
    result = functions.result_type("jax", op, _let_export)

    def call(*values: Any) -> Any:
      found = run(op, dict(zip(names, values, strict=True)))
      return functions.result(op, found, result._make)

    def traced(*values: Any) -> Any:
      call, arrays = bound(op, dict(zip(names, values, strict=True)))
      return functions.result(op, call.run(*arrays), result._make)

    traced.__name__ = op.name  # A profiler shows this.
    arrays = [x.name for x in op.signature.inputs if x.name not in op.constants]
    static = [i for i, name in enumerate(names) if name not in arrays]
    tests = [
      ("_is({}, _Array)" if name in arrays else "_is_key({})").format(
        signatures.identifier(name)
      )
      for name in names
    ]
    scope = {
      "_Array": jax.Array,
      "_TypeError": TypeError,
      "_call": call,
      "_explain": functools.partial(_explain, op),
      "_is": isinstance,
      "_is_key": _is_key,
      "_jitted": jax.jit(traced, static_argnums=static),
    }
    body = _BODY.replace("{is_usual}", " and ".join(tests) or "True")
    function = functions.define(op, body, scope)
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
