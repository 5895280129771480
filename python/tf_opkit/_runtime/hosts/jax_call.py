"""One call of a portable op in JAX, with its gradient."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import numpy as jnp

from ..opdef import specs
from ..portable import batches, gradients
from ..portable.portable_op import Op
from . import jax_batch_first, jax_primitive, jax_sharding

_Arrays = Sequence[Any]


def _is_inexact(dtype: Any) -> bool:
  return bool(jnp.issubdtype(dtype, jnp.inexact))


def _constant_array(sizes: Any, arg: specs.Arg) -> Any:
  """Returns a constant input as an array, though JAX may have no int64."""

  def halves(size: Any) -> list[Any]:
    if type(size) is not int:
      return [size, 0]
    return [(size + 2**31) % 2**32 - 2**31, size >> 32]

  if arg.type == "int32":
    return jnp.array(sizes, jnp.int32)
  if isinstance(sizes, tuple):
    return jnp.array(list(map(halves, sizes)), jnp.int32).reshape(-1, 2)
  return jnp.array(halves(sizes), jnp.int32)


@dataclasses.dataclass(frozen=True)
class Call:
  """All of a call but its arrays.

  Attributes:
    op: The op.
    kernel: What runs.
    constants: Its constant inputs, by name.
    values: Those of its attrs.
    gradient: What it declares.
    run_other: Calls the op of the gradient, on arguments by name.
  """

  op: Op
  kernel: jax_primitive.Kernel
  constants: tuple[tuple[str, Any], ...]
  values: dict[str, Any] = dataclasses.field(compare=False)
  gradient: gradients.Gradient | None = dataclasses.field(compare=False)
  run_other: Callable[..., Sequence[_Arrays]] = dataclasses.field(compare=False)

  @property
  def _traced(self) -> list[specs.Arg]:
    return [
      x for x in self.op.signature.inputs if x.name not in self.op.constants
    ]

  def _held(self, name: str, arrays: _Arrays) -> list[Any]:
    """Stops the gradient at an input or an output, if NoGradient() names it."""
    is_held = name in self.op.no_gradient
    return list(jax.lax.stop_gradient(arrays) if is_held else arrays)

  def _operands(self, arrays: _Arrays) -> list[Any]:
    inputs = gradients.grouped(self._traced, self.values, arrays)
    constants, operands = dict(self.constants), list[Any]()
    for arg in self.op.signature.inputs:
      if arg.name in constants:
        operands.append(_constant_array(constants[arg.name], arg))
      else:
        operands += inputs[arg.name]
    return operands

  def _bind(self, *arrays: Any) -> list[Any]:
    return jax_primitive.bind(self.kernel, *self._operands(arrays))

  def differentiable(self, *arrays: Any) -> list[Any]:
    """Returns `_bind`'s results, with the gradient that is declared."""
    return list(self._with_gradient(arrays)(*arrays))

  def mapped(self, arrays: _Arrays, axes: Sequence[Any]) -> Any:
    """Returns the one call that does the work of a vmap and its arrays, or None."""
    items = batches.item_ranks(self.op, self._traced, self.values)
    kernel = dataclasses.replace(self.kernel, input_items=items)
    if not (whole := jax_primitive.with_batch_axis(arrays, axes, kernel)):
      return None
    results = kernel.resized(whole).results
    kernel = dataclasses.replace(self.kernel, results=results)
    return dataclasses.replace(self, kernel=kernel), whole

  def run(self, *given: Any) -> list[list[Any]]:
    """Returns the arrays of each output."""
    # Before the rule for the gradient, so that JAX sums what must be summed.
    axes = jax_sharding.varying(*given)
    arrays = [
      jax_sharding.vary(array, axes)
      for name, each in gradients.grouped(
        self._traced, self.values, given
      ).items()
      for array in self._held(name, each)
    ]
    if gradients.is_constant(self.op) or not (
      arrays and any(_is_inexact(dtype) for _, dtype in self.kernel.results)
    ):
      found = self._bind(*jax.lax.stop_gradient(arrays))
    elif self.gradient and self.gradient.op.summed and not self.op.summed:
      found = jax_batch_first.bind(self, arrays)
    else:
      found = self.differentiable(*arrays)
    outputs = gradients.grouped(self.op.signature.outputs, self.values, found)
    return [self._held(name, each) for name, each in outputs.items()]

  def _with_gradient(self, arrays: _Arrays) -> Any:
    """Returns `_bind` with the gradient that is declared, and an error for others."""
    op, values, gradient, traced = (
      self.op,
      self.values,
      self.gradient,
      self._traced,
    )
    outputs, results = op.signature.outputs, self.kernel.results
    likes = [(x.shape, x.dtype, jax_sharding.of(x)) for x in arrays]
    function = jax.custom_vjp(lambda *arrays: self._bind(*arrays))

    def forward(*primals: Any) -> Any:
      arrays = [primal.value for primal in primals]
      found = function(*arrays)
      known = gradients.grouped([*traced, *outputs], values, [*arrays, *found])
      names = gradient.saved if gradient else ()
      saved = {k: self._held(k, v) for k, v in known.items() if k in names}
      # JAX leaves the keys of a dict as they are.
      wanted = {
        name: None
        for name, each in gradients.grouped(traced, values, primals).items()
        if name not in op.no_gradient
        and any(x.perturbed and _is_inexact(x.value.dtype) for x in each)
      }
      return found, (saved, wanted)

    def backward(kept: Any, cotangents: _Arrays) -> Any:
      saved, wanted = kept
      zero = jax.custom_derivatives.SymbolicZero
      is_live = [
        _is_inexact(dtype) and not isinstance(x, zero)
        for (_, dtype), x in zip(results, cotangents, strict=True)
      ]
      live = [
        name
        for name, each in gradients.grouped(outputs, values, is_live).items()
        if any(each) and name not in op.no_gradient
      ]
      if not (wanted and live):
        return (None,) * len(likes)
      has = [*gradient.inputs, *gradient.arriving] if gradient else []
      for name in (*wanted, *live):
        if name not in has:
          raise NotImplementedError(f"{gradients.missing(op, name)}.")
      assert gradient
      # JAX's complex gradients are the conjugates of TensorFlow's and PyTorch's.
      arriving = [
        _conjugate(x) if is_there else jnp.zeros(*result)
        for result, x, is_there in zip(
          results, cotangents, is_live, strict=True
        )
      ]
      found = gradient.run(
        self.run_other,
        values | saved | {name: [x] for name, x in self.constants},
        gradients.grouped(outputs, values, arriving),
        wanted,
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


@functools.lru_cache(maxsize=256)
def compiled(call: Call) -> Any:
  """Returns `call.run` under `jit`, so that JAX compiles each transform of it once."""

  def run(*arrays: Any) -> list[list[Any]]:
    return call.run(*arrays)

  run.__name__ = call.op.name  # A profiler shows this.
  return jax.jit(run)


def _conjugate(array: Any) -> Any:
  return jnp.conj(array) if jnp.iscomplexobj(array) else array


def _fitted(op: Op, name: str, found: _Arrays, likes: Sequence[Any]) -> _Arrays:
  forms = [(x.shape, x.dtype) for x in found]
  if forms != (wanted := [like[:2] for like in likes]):
    raise ValueError(gradients.misshapen(op, name, forms, wanted))
  return [
    jax_sharding.like(_conjugate(x), like[2]) if _is_inexact(x.dtype) else None
    for x, like in zip(found, likes, strict=True)
  ]
