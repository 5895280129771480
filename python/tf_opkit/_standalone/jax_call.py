"""One call of a portable op in JAX, with its gradient."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.ffi
from jax import numpy as jnp

from . import attrs, functions, gradients, jax_sharding, shapes, specs
from .portable_op import Op

_Arrays = Sequence[Any]


def _equal(a: Any, b: Any) -> bool:
  """JAX's own == is false where it cannot tell. This raises."""
  return bool(a == b or not (a < b or a > b))


_ALGEBRA = shapes.Algebra(jax.core.min_dim, jax.core.max_dim, _equal)


def _dtype(name: str, of: str) -> Any:
  if name not in attrs.ELEMENT_TYPES or name[0] == "q" or name == "string":
    raise TypeError(f"{of} is of {name}, which JAX and the op do not both have")
  if jax.dtypes.canonicalize_dtype(dtype := jnp.dtype(name)) != dtype:
    raise TypeError(
      f'{of} is of {name}, so it needs jax.config.update("jax_enable_x64", True)'
    )
  return dtype


def _is_typed(value: Any) -> bool:
  return hasattr(value, "dtype") and not getattr(value, "weak_type", False)


def is_inexact(value: Any) -> bool:
  """Whether an array can have a gradient."""
  return bool(jnp.issubdtype(value.dtype, jnp.inexact))


def _static(name: str, value: Any, role: str) -> Any:
  if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(value)):
    raise TypeError(
      f"{name} is {role}, so it cannot be traced. Name it in jax.jit's "
      "static_argnames, or make it a plain input of the op"
    )
  return value


def _implied_attrs(op: Op, given: Mapping[str, _Arrays]) -> dict[str, Any]:
  """A Python number takes the type of the arrays that share its attr."""
  names = {}
  for arg in op.signature.inputs:
    if not arg.type_attr:
      listed = given[arg.name] if arg.is_list else []
      names[arg.name] = [jnp.asarray(x).dtype.name for x in listed]
      continue
    sharing = [x for x in op.signature.inputs if x.type_attr == arg.type_attr]
    values = [value for other in sharing for value in given[other.name]]
    typed = [jnp.result_type(x).name for x in values if _is_typed(x)]
    found = [*typed, *op.signature.attrs[arg.type_attr].default]
    if values and not found:
      found = [jnp.result_type(*map(jnp.asarray, values)).name]
    names[arg.name] = found[:1] * len(given[arg.name])
  return functions.implied_attrs(op, names)


def _arrays(arg: specs.Arg, values: _Arrays, names: Sequence[str]) -> _Arrays:
  if len(values) != len(names):
    raise ValueError(
      f"{arg.name} has {len(values)} arrays, and needs {len(names)}"
    )
  dtypes = [_dtype(name, arg.name) for name in names]
  for value, dtype in zip(values, dtypes, strict=True):
    own = jnp.asarray(value).dtype
    # A Python number takes any type of its own kind, or of a wider one.
    if own != dtype and (
      _is_typed(value) or jnp.result_type(own.type(0).item(), dtype) != dtype
    ):
      raise TypeError(f"{arg.name} is of {own}, and must be of {dtype}")
  return list(map(jnp.asarray, values, dtypes))


def _sizes(name: str, value: Any, rank: int) -> list[Any]:
  items = _static(name, value, "a constant input") if rank else [value]
  try:
    return [
      x if jax.export.is_symbolic_dim(x) else operator.index(x) for x in items
    ]
  except TypeError:
    _static(name, value, "a constant input")
    kind = "a sequence of ints" if rank else "an int"
    raise TypeError(f"{name} is {value!r}, and must be {kind}") from None


def _operand(sizes: Sequence[Any], arg: specs.Arg, rank: int) -> Any:
  """Returns a constant input as an array, though JAX may have no int64."""
  for size in sizes:
    if isinstance(size, int) and not -(2**31) <= size < 2**31:
      raise ValueError(f"{arg.name} cannot hold {size} in JAX")
  low = jnp.array(sizes if rank else sizes[0], jnp.int32)
  if arg.type == "int32":
    return low
  return jnp.stack([low, low >> 31], axis=-1)  # The bytes of an int64.


class Call:
  """One call of an op.

  Attributes:
    values: Those of its attrs.
    arrays: Its inputs, less the constant ones.
    results: The shape and type of each output.
  """

  def __init__(self, op: Op, given: Mapping[str, Any]) -> None:
    self._op, signature = op, op.signature
    self._traced = [x for x in signature.inputs if x.name not in op.constants]
    inputs = {
      arg.name: list(given[arg.name]) if arg.is_list else [given[arg.name]]
      for arg in signature.inputs
    }
    self.values = values = _implied_attrs(op, inputs)
    for name in signature.given_attrs:
      value = _static(name, given.get(name), "an attr")
      values[name] = functions.attr_value(
        signature.attrs[name], value, lambda x: jnp.dtype(x).name
      )
    dtypes = [
      _dtype(name, arg.name)
      for arg in signature.outputs
      for name in arg.types(values)
    ]
    self._constants = {name: inputs[name] for name in op.constants}
    self.arrays: list[Any] = []
    self._operands: dict[int, Callable[[], Any]] = {}
    known, constants = list[Any](), {}
    for arg in signature.inputs:
      if (rank := op.constants.get(arg.name)) is None:
        self.arrays += (
          arrays := _arrays(arg, inputs[arg.name], arg.types(values))
        )
        known += [array.shape for array in arrays]
        continue
      sizes = constants[len(known)] = _sizes(arg.name, given[arg.name], rank)
      self._operands[len(known)] = functools.partial(_operand, sizes, arg, rank)
      known.append((len(sizes),) * rank)
    op.check(values)
    found = shapes.infer(op, values, known, constants, _ALGEBRA)
    shapes.require_whole(found)
    self.results = list(map(jax.ShapeDtypeStruct, found, dtypes))

  def bind(self, target: str, key: str, *arrays: Any) -> list[Any]:
    """Runs the kernel."""
    op, operands = self._op, list(arrays)
    for index, make in self._operands.items():
      operands.insert(index, make())
    method = "broadcast_all" if op.is_elementwise else "sequential"
    call = jax.ffi.ffi_call(target, self.results, vmap_method=method)
    found = call(*operands, node=op.signature.node_def(self.values), op=key)
    axes = jax_sharding.varying(arrays[0]) if arrays else frozenset()
    sharding = (
      jax_sharding.of(arrays[0]) if arrays and op.is_elementwise else None
    )
    return [
      jax_sharding.apply(jax_sharding.vary(result, axes), sharding)
      for result in found
    ]

  def with_gradient(
    self,
    bind: Callable[..., _Arrays],
    gradient: gradients.Gradient | None,
    call: Callable[[Op, dict[str, Any]], Sequence[_Arrays]],
  ) -> Any:
    """Returns `bind` with the gradient that is declared, and an error for others."""
    op, values, traced = self._op, self.values, self._traced
    outputs, results, constants = (
      op.signature.outputs,
      self.results,
      self._constants,
    )
    likes = [(x.shape, x.dtype, jax_sharding.of(x)) for x in self.arrays]
    function = jax.custom_vjp(lambda *arrays: bind(*arrays))

    def forward(*primals: Any) -> Any:
      arrays = [primal.value for primal in primals]
      found = function(*arrays)
      known = gradients.grouped([*traced, *outputs], values, [*arrays, *found])
      saved = {
        k: v for k, v in known.items() if gradient and k in gradient.saved
      }
      # JAX leaves the keys of a dict as they are.
      wanted = {
        name: None
        for name, each in gradients.grouped(traced, values, primals).items()
        if any(x.perturbed and is_inexact(x.value) for x in each)
      }
      return found, (saved, wanted)

    def backward(kept: Any, cotangents: _Arrays) -> Any:
      saved, wanted = kept
      zero = jax.custom_derivatives.SymbolicZero
      is_live = [
        is_inexact(result) and not isinstance(x, zero)
        for result, x in zip(results, cotangents, strict=True)
      ]
      if not (wanted and any(is_live)):
        return (None,) * len(likes)
      live = [
        k
        for k, v in gradients.grouped(outputs, values, is_live).items()
        if any(v)
      ]
      has = [*gradient.inputs, *gradient.arriving] if gradient else []
      for name in (*wanted, *live):
        if name not in has:
          raise NotImplementedError(f"{gradients.missing(op, name)}.")
      assert gradient
      # JAX's complex gradients are the conjugates of TensorFlow's and PyTorch's.
      arriving = [
        _conjugate(x) if is_there else jnp.zeros(result.shape, result.dtype)
        for result, x, is_there in zip(
          results, cotangents, is_live, strict=True
        )
      ]
      found = gradient.run(
        call,
        values | saved | constants,
        gradients.grouped(outputs, values, arriving),
      )
      return tuple(
        itertools.chain.from_iterable(
          _fitted(op, name, found[name], each)
          if name in wanted
          else [None] * len(each)
          for name, each in gradients.grouped(traced, values, likes).items()
        )
      )

    function.defvjp(forward, backward, symbolic_zeros=True)
    return function


def _conjugate(array: Any) -> Any:
  return jnp.conj(array) if jnp.iscomplexobj(array) else array


def _fitted(op: Op, name: str, found: _Arrays, likes: Sequence[Any]) -> _Arrays:
  forms = [(x.shape, x.dtype) for x in found]
  if forms != (wanted := [like[:2] for like in likes]):
    raise ValueError(gradients.misshapen(op, name, forms, wanted))
  return [
    jax_sharding.apply(_conjugate(x), like[2]) if is_inexact(x) else None
    for x, like in zip(found, likes, strict=True)
  ]
