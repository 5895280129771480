"""Has XLA run a batched kernel on each device's part of the batch.

JAX refuses to export a program with `custom_partitioning` in it for an abstract mesh,
or to run one that has two meshes. So that is added only as a call is lowered.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import custom_partitioning
from jax.interpreters import mlir

_Items = Sequence[int | None]  # See batches.item_ranks.
_Split = list[tuple[str, ...]]  # For each batch axis, the mesh's that split it.


def _split(mesh: Any, array: Any, batch: Sequence[int]) -> _Split:
  """Reads how XLA has split an array. Any answer is safe, as XLA reshards to it."""
  slices = array.sharding.devices_indices_map((mesh.size,) * array.ndim)
  steps = {
    name: [x.start or 0 for x in slices[np.take(mesh.devices, 1, i).flat[0]]]
    if mesh.devices.ndim > 1
    else [x.start or 0 for x in slices[mesh.devices[1]]]
    for i, name in enumerate(mesh.axis_names)
  }
  found: _Split = []
  for axis, size in enumerate(batch):
    names = sorted(steps, key=lambda name: -steps[name][axis])
    names = [name for name in names if steps[name][axis]]
    is_even = size % math.prod(mesh.shape[name] for name in names) == 0
    found.append(tuple(names) if is_even else ())
    steps = {k: v for k, v in steps.items() if k not in found[-1]}
  return found


def _rule(inputs: _Items, outputs: _Items, context: Any, axes: int) -> Any:
  """Tells Shardy that the batch axes correspond, and that no other may be split."""
  batch, whole = [f"b{i}" for i in range(axes)], list[str]()

  def mapping(item: int | None, array: Any) -> Any:
    own = [
      f"w{len(whole) + i}" for i in range(array.ndim if item is None else item)
    ]
    whole.extend(own)
    return custom_partitioning.ArrayMapping(
      *([] if item is None else batch), *own
    )

  operands = tuple(map(mapping, inputs, context.avals_in))
  results = tuple(map(mapping, outputs, context.avals_out))
  return custom_partitioning.SdyShardingRule(
    operands, results, need_replication_factors=tuple(whole)
  )


def _mesh(context: Any) -> Any:
  """Returns a mesh of the program's shape, or None if XLA is not to split the call.

  Only the order of its devices counts, so they need not be the program's own.
  """
  module = context.module_context
  count = getattr(module.axis_context, "num_devices", 1)  # Not in shard_map.
  if count == 1 or not getattr(jax.config, "jax_use_shardy_partitioner", True):
    return None
  devices = module.backend.devices()[:count] if module.backend else ()
  if len(devices) < count:
    return None
  meshes = [x.sharding.mesh for x in context.avals_in]
  sizes = next((x.axis_sizes for x in meshes if x.size == count), [count])
  sizes = [size for size in sizes if size > 1]
  return jax.sharding.Mesh(
    np.reshape(devices, sizes), tuple(f"m{i}" for i in range(len(sizes)))
  )


def lower(
  context: Any,
  operands: Sequence[Any],
  run: Callable[..., Any],
  inputs: _Items,
  outputs: _Items,
) -> Any:
  """Lowers `run`, which takes any batch, or returns None if there is none to split."""
  batched = {i: item for i, item in enumerate(inputs) if item is not None}
  if not (batched and (mesh := _mesh(context))):
    return None
  shape, item = next((context.avals_in[i].shape, x) for i, x in batched.items())
  if not (batch := shape[: len(shape) - item]) or 0 in batch:
    return None

  def on_part(names: Sequence[str], *parts: Any) -> Any:
    pairs = zip(outputs, run(*parts), strict=True)
    return [jax.lax.psum(y, names) if item is None else y for item, y in pairs]

  def partition(_: Any, arrays: Any, __: Any) -> Any:
    splits = (_split(mesh, arrays[i], batch) for i in batched)
    split = next(filter(any, splits), [])

    def sharding(item: int | None) -> Any:
      spec = jax.sharding.PartitionSpec(*([] if item is None else split))
      return jax.NamedSharding(mesh, spec)

    part = functools.partial(on_part, sum(split, ()))
    return (
      mesh,
      part,
      list(map(sharding, outputs)),
      tuple(map(sharding, inputs)),
    )

  function = custom_partitioning.custom_partitioning(lambda *x: run(*x))
  function.def_partition(
    partition,
    decode_shardings=False,
    sharding_rule=_rule(inputs, outputs, context, len(batch)),
  )
  module = context.module_context
  axes = dataclasses.replace(
    module.axis_context, device_assignment=tuple(mesh.devices.flat)
  )
  context = context.replace(module_context=module.replace(axis_context=axes))
  return mlir.lower_fun(function)(context, *operands)
