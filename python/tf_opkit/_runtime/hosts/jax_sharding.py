"""Keeps the types that `shard_map` and explicit meshes give to arrays."""

from typing import Any

import jax

_HAS_EXPLICIT_MESHES = hasattr(jax.sharding, "reshard")


def varying(*arrays: Any) -> frozenset[Any]:
  """Returns the axes of `shard_map` over which any of the arrays differs."""
  found = set[Any]()
  for aval in map(jax.typeof, arrays) if hasattr(jax, "typeof") else ():
    manual = getattr(aval, "manual_axis_type", None)
    found.update(manual.varying if manual else getattr(aval, "vma", ()))
  return frozenset(found)


def vary(array: Any, axes: frozenset[Any]) -> Any:
  """Returns an array that differs over those axes too."""
  if not (more := axes and tuple(axes - varying(array))):
    return array
  if hasattr(jax.lax, "pcast"):
    return jax.lax.pcast(array, more, to="varying")
  return jax.lax.pvary(array, more)


def of(array: Any) -> Any:
  """Returns an array's sharding if that is part of its type, and else None."""
  sharding = jax.typeof(array).sharding if _HAS_EXPLICIT_MESHES else None
  return sharding if sharding and any(sharding.spec) else None


def _with(sharding: Any, *axes: Any) -> Any:
  return jax.NamedSharding(sharding.mesh, jax.sharding.PartitionSpec(*axes))


def of_batch(array: Any, axes: int = 1) -> Any:
  """Like `of`, but keeps only the sharding of the first axes."""
  sharding = of(array)
  return _with(sharding, *tuple(sharding.spec)[:axes]) if sharding else None


def apply(array: Any, sharding: Any) -> Any:
  """Gives an array a sharding from `of`, unless that is None."""
  return jax.sharding.reshard(array, sharding) if sharding else array


def gathered(array: Any) -> Any:
  """Returns an array that each device has whole."""
  return apply(array, (sharding := of(array)) and _with(sharding))


def like(array: Any, sharding: Any) -> Any:
  """Gives an array a sharding from `of`, or for None replicates it."""
  return apply(array, sharding) if sharding else gathered(array)
