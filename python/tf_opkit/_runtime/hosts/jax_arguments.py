"""Checks the arguments of a portable op in JAX, and finds the shapes of its results."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
from jax import numpy as jnp

from ..opdef import attrs
from ..portable import arguments, shapes
from ..portable.portable_op import Op


def _equal(a: Any, b: Any) -> bool:
  """JAX's own == is false where it cannot tell. This raises."""
  return bool(a == b or not (a < b or a > b))


_ALGEBRA = shapes.Algebra(jax.core.min_dim, jax.core.max_dim, _equal)
_HOST = arguments.Host(
  (jax.Array,), lambda x: jnp.dtype(x).name, jax.export.is_symbolic_dim
)


def _dtype(name: str, of: str) -> Any:
  if name not in attrs.ELEMENT_TYPES or name[0] == "q" or name == "string":
    raise TypeError(f"{of} is of {name}, which JAX and the op do not both have")
  if jax.dtypes.canonicalize_dtype(dtype := jnp.dtype(name)) != dtype:
    raise TypeError(
      f'{of} is of {name}, so it needs jax.config.update("jax_enable_x64", True)'
    )
  return dtype


def _operand(value: Any) -> arguments.Operand:
  leaves = jax.tree.leaves(value)
  is_weak = all(
    getattr(x, "weak_type", not hasattr(x, "dtype")) for x in leaves
  )
  array = value if isinstance(value, jax.Array) else jnp.asarray(value)
  return arguments.Operand(array.dtype.name, is_weak)


def _constant(op: Op, name: str, value: Any) -> Any:
  if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(value)):
    raise TypeError(
      f"{op.name}: {name} is a constant input, so it cannot be traced. Name it in "
      "jax.jit's static_argnames, or make it a plain input of the op"
    )
  return arguments.constant(op.name, name, op.constants[name], _HOST, value)


class Checked(NamedTuple):
  """A call's arguments.

  Attributes:
    arrays: Its inputs, less the constant ones.
    constants: Each of those, by name: a size, or a tuple of them.
    values: Those of its attrs.
    results: The shape and type of each output.
  """

  arrays: list[Any]
  constants: tuple[tuple[str, Any], ...]
  values: dict[str, Any]
  results: tuple[tuple[Any, Any], ...]


def check(op: Op, given: Mapping[str, Any]) -> Checked:
  """Returns a copy of arguments that are given by name, or raises for a mistake."""
  signature = op.signature
  inputs = {
    arg.name: arguments.listed(op.name, arg, given[arg.name])
    for arg in signature.inputs
    if arg.name not in op.constants
  }
  static = {name: _constant(op, name, given[name]) for name in op.constants}
  constants = tuple(
    (k, tuple(v) if op.constants[k] else v) for k, v in static.items()
  )
  for name in signature.given_attrs:
    declared = signature.attrs[name]
    static[name] = arguments.attr(op.name, declared, _HOST, given.get(name))
  with arguments.naming(op):
    types = {name: list(map(_operand, x)) for name, x in inputs.items()}
    values = arguments.attr_values(op, types, static)
    arrays, known, sizes = list[Any](), list[Any](), {}
    for arg in signature.inputs:
      if (rank := op.constants.get(arg.name)) is None:
        dtypes = [_dtype(name, arg.name) for name in arg.types(values)]
        arrays += (made := list(map(jnp.asarray, inputs[arg.name], dtypes)))
        known += [array.shape for array in made]
      else:
        each = sizes[len(known)] = (
          static[arg.name] if rank else [static[arg.name]]
        )
        known.append((len(each),) * rank)
    dtypes = [
      _dtype(name, arg.name)
      for arg in signature.outputs
      for name in arg.types(values)
    ]
    found = shapes.infer(op, values, known, sizes, _ALGEBRA)
    shapes.require_whole(found)
  return Checked(
    arrays, constants, values, tuple(zip(found, dtypes, strict=True))
  )
