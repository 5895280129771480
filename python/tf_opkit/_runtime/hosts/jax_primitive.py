"""A portable op's kernel as a primitive of JAX: its types, its batches and its code."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import jax
import jax.extend
import jax.ffi
from jax.interpreters import batching, mlir

from ..portable import batches
from . import jax_partitioning, jax_sharding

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
    input_items: The `batches.item_ranks` of its inputs.
    output_items: Those of its outputs.
    needs_sums: Whether it has summed outputs that will be used.
  """

  name: str
  key: str = dataclasses.field(repr=False)
  node: bytes = dataclasses.field(repr=False)
  results: tuple[tuple[tuple[Any, ...], Any], ...] = dataclasses.field(
    repr=False
  )
  input_items: tuple[int | None, ...] = dataclasses.field(repr=False)
  output_items: tuple[int | None, ...] = dataclasses.field(repr=False)
  needs_sums: bool = dataclasses.field(repr=False)

  def resized(self, operands: Sequence[Any]) -> "Kernel":
    """Returns the kernel for operands that have other batch axes."""
    batch = next(
      x.shape[: x.ndim - item]
      for x, item in zip(operands, self.input_items, strict=True)
      if item is not None
    )
    results = tuple(
      (shape if item is None else (*batch, *shape[len(shape) - item :]), dtype)
      for (shape, dtype), item in zip(
        self.results, self.output_items, strict=True
      )
    )
    return dataclasses.replace(self, results=results)


def target(name: str) -> str:
  """Returns the custom call of an op."""
  return f"opkit::{name}"


def _sharded(kernel: Kernel, operands: Sequence[Any]) -> list[Any]:
  """Binds the primitive, and shards the results' batch axes as the operands'."""
  found = _primitive.bind(*operands, kernel=kernel)
  shardings = (
    jax_sharding.of_batch(x, x.ndim - item)
    for x, item in zip(operands, kernel.input_items, strict=True)
    if item is not None
  )
  sharding = next(filter(None, shardings), None)
  return [
    x if item is None else jax_sharding.apply(x, sharding)
    for x, item in zip(found, kernel.output_items, strict=True)
  ]


def bind(kernel: Kernel, *operands: Any) -> list[Any]:
  """Runs a kernel."""
  axes = jax_sharding.varying(*operands)
  return [jax_sharding.vary(x, axes) for x in _sharded(kernel, operands)]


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
  # An export could not hold the Python that splits a batch.
  return (
    not getattr(options, "for_export", True)
    and jax_partitioning.lower(
      context,
      operands,
      lambda *parts: _custom_call(*parts, kernel=kernel.resized(parts)),
      kernel.input_items,
      kernel.output_items,
    )
  ) or mlir.lower_fun(_custom_call)(context, *operands, kernel=kernel)


def with_batch_axis(
  operands: Sequence[Any], axes: Sequence[Any], kernel: Kernel
) -> list[Any] | None:
  """Returns the operands of one call that does the work of a vmap, if one can."""
  is_mapped = [axis is not None for axis in axes]
  ranks = [x.ndim - more for x, more in zip(operands, is_mapped, strict=True)]
  if kernel.needs_sums or not batches.can_add_axis(
    kernel.input_items, ranks, is_mapped
  ):
    return None
  size = operands[first := is_mapped.index(True)].shape[axes[first]]
  return [
    x
    if item is None
    else jax.lax.broadcast(x, (size,))
    if axis is None
    else jax.numpy.moveaxis(x, axis, 0)
    for x, axis, item in zip(operands, axes, kernel.input_items, strict=True)
  ]


def _on_batch(
  operands: Sequence[Any], axes: Sequence[Any], kernel: Kernel
) -> Any:
  if whole := with_batch_axis(operands, axes, kernel):
    found = _sharded(kernel := kernel.resized(whole), whole)
    return found, [None if x is None else 0 for x in kernel.output_items]
  batched = {
    i: jax.numpy.moveaxis(operands[i], axis, 0)
    for i, axis in enumerate(axes)
    if axis is not None
  }

  def one(items: dict[int, Any]) -> Any:
    given = [items.get(i, x) for i, x in enumerate(operands)]
    return _primitive.bind(*given, kernel=kernel)

  sharding = jax_sharding.of_batch(next(iter(batched.values())))
  found = jax.lax.map(one, jax.tree.map(jax_sharding.gathered, batched))
  return [jax_sharding.apply(x, sharding) for x in found], [0] * len(found)


_primitive.def_impl(_custom_call)
_primitive.def_abstract_eval(_types)
mlir.register_lowering(_primitive, _lower)
batching.primitive_batchers[_primitive] = _on_batch
