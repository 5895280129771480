"""Keeps the types that `shard_map` and explicit meshes give to arrays."""

from typing import Any

import jax


def varying(array: Any) -> frozenset[Any]:
  """Returns the axes of `shard_map` over which an array differs."""
  aval = jax.typeof(array) if hasattr(jax, "typeof") else None
  if hasattr(aval, "manual_axis_type"):
    return frozenset(aval.manual_axis_type.varying)  # type: ignore[union-attr]
  return frozenset(getattr(aval, "vma", ()))


def vary(array: Any, axes: frozenset[Any]) -> Any:
  """Returns an array that differs over those axes too."""
  if not (more := tuple(axes - varying(array))):
    return array
  if hasattr(jax.lax, "pcast"):
    return jax.lax.pcast(array, more, to="varying")
  return jax.lax.pvary(array, more)


def of(array: Any) -> Any:
  """Returns an array's sharding if that is part of its type, and else None."""
  if not hasattr(jax.sharding, "reshard"):
    return None
  sharding = jax.typeof(array).sharding
  return sharding if any(sharding.spec) else None


def apply(array: Any, sharding: Any) -> Any:
  """Gives an array a sharding from `of`."""
  return jax.sharding.reshard(array, sharding) if sharding else array
