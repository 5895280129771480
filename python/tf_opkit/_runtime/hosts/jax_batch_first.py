"""Lets `vmap` add a batch axis to a call before that call gets its gradient.

Under `custom_vjp` alone, `grad(vmap(f))` maps the gradient's op too. That would need a
loop, to get a weight's gradient for each item, only for JAX to add those up.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.extend
from jax.interpreters import ad, batching, mlir

_primitive = jax.extend.core.Primitive("opkit_call")
_primitive.multiple_results = True


def bind(call: Any, arrays: Sequence[Any]) -> list[Any]:
  """Does `differentiable` of a `jax_call.Call`."""
  return list(_primitive.bind(*arrays, call=call))


def _run(*arrays: Any, call: Any) -> Any:
  return call.differentiable(*arrays)


def _types(*types: Any, call: Any) -> Any:
  return jax.make_jaxpr(call.differentiable)(*types).out_avals


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], call: Any) -> Any:
  live = [i for i, x in enumerate(tangents) if type(x) is not ad.Zero]

  def run(given: dict[int, Any]) -> Any:
    return call.differentiable(*(given.get(i, x) for i, x in enumerate(arrays)))

  return jax.jvp(run, *([{i: x[i] for i in live}] for x in (arrays, tangents)))


def _on_batch(arrays: Sequence[Any], axes: Sequence[Any], call: Any) -> Any:
  if once := call.mapped(arrays, axes):
    found = bind(*once)
  else:
    found = jax.vmap(call.differentiable, tuple(axes))(*arrays)
  return found, [0] * len(found)


_primitive.def_impl(_run)
_primitive.def_abstract_eval(_types)
mlir.register_lowering(_primitive, mlir.lower_fun(_run))
ad.primitive_jvps[_primitive] = _jvp
batching.primitive_batchers[_primitive] = _on_batch
