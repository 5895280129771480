"""A portable op's kernel as a primitive of JAX: its types, its batches and its code."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import jax
import jax.extend
import jax.ffi
from jax.interpreters import batching, mlir

from ..portable import abi
from . import jax_sharding

_primitive = jax.extend.core.Primitive("opkit")
_primitive.multiple_results = True


@dataclasses.dataclass(frozen=True)
class Kernel:
  """An op with values for its attrs, and for the shapes of its results.

  Attributes:
    name: The op's.
    key: What the adapter knows the op by.
    node: A NodeDef with its attrs.
    results: The shape and type of each.
    is_elementwise: Whether it takes a whole batch at once.
  """

  name: str
  key: str = dataclasses.field(repr=False)
  node: bytes = dataclasses.field(repr=False)
  results: tuple[tuple[tuple[Any, ...], Any], ...] = dataclasses.field(
    repr=False
  )
  is_elementwise: bool = dataclasses.field(repr=False)


def target(name: str) -> str:
  """Returns the custom call of an op."""
  return f"opkit::{name}"


def bind(kernel: Kernel, *operands: Any) -> list[Any]:
  """Runs a kernel."""
  axes = jax_sharding.varying(*operands)
  found = _primitive.bind(*operands, kernel=kernel)
  is_like = operands and kernel.is_elementwise
  sharding = jax_sharding.of(operands[0]) if is_like else None
  return [
    jax_sharding.apply(jax_sharding.vary(x, axes), sharding) for x in found
  ]


def _custom_call(*operands: Any, kernel: Kernel) -> Any:
  results = [jax.ShapeDtypeStruct(*each) for each in kernel.results]
  call = jax.ffi.ffi_call(target(kernel.name), results)
  return call(*operands, node=kernel.node, op=kernel.key)


def _types(*_: Any, kernel: Kernel) -> list[Any]:
  return [jax.core.ShapedArray(*each) for each in kernel.results]


def _lower(context: Any, *operands: Any, kernel: Kernel) -> Any:
  options = getattr(context.module_context, "lowering_parameters", None)
  tf = sys.modules.get("tensorflow")
  if getattr(options, "for_export", False) and tf and tf.inside_function():
    raise NotImplementedError(
      f"{kernel.name} cannot go from JAX into a TensorFlow graph, which could not run "
      "it. Export on Keras's tensorflow back end, which loads the same .keras file."
    )
  return mlir.lower_fun(_custom_call)(context, *operands, kernel=kernel)


def _on_batch(
  operands: Sequence[Any], axes: Sequence[Any], kernel: Kernel
) -> Any:
  batched = {
    i: jax.numpy.moveaxis(operands[i], axis, 0)
    for i, axis in enumerate(axes)
    if axis is not None
  }
  first = next(iter(batched.values()))
  size, sharding = first.shape[0], jax_sharding.of_batch(first)
  if kernel.is_elementwise and first.ndim <= abi.MAX_RANK:
    results = tuple(((size, *shape), dtype) for shape, dtype in kernel.results)
    whole = [
      batched[i] if i in batched else jax.lax.broadcast(x, (size,))
      for i, x in enumerate(operands)
    ]
    found = _primitive.bind(
      *whole, kernel=dataclasses.replace(kernel, results=results)
    )
  else:

    def one(items: dict[int, Any]) -> Any:
      given = [items.get(i, x) for i, x in enumerate(operands)]
      return _primitive.bind(*given, kernel=kernel)

    found = jax.lax.map(one, jax.tree.map(jax_sharding.gathered, batched))
  return [jax_sharding.apply(x, sharding) for x in found], [0] * len(found)


_primitive.def_impl(_custom_call)
_primitive.def_abstract_eval(_types)
mlir.register_lowering(_primitive, _lower)
batching.primitive_batchers[_primitive] = _on_batch
