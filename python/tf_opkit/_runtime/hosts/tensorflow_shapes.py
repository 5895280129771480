"""Checks that a gradient has its input's shape, even where that is not yet known."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..portable import gradients, shapes
from ..portable.portable_op import Op
from . import tensorflow_xla

_Named = Mapping[str, Sequence[Any]]


class _Size:
  """An unknown size. It equals only itself, and arithmetic gives another."""

  def _another(self, *_: object) -> "_Size":
    return _Size()

  __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _another
  __floordiv__ = __mod__ = __neg__ = _another


def _undecidable(*_: object) -> bool:
  raise ValueError


_ALGEBRA = shapes.Algebra(lambda *_: _Size(), lambda *_: _Size(), _undecidable)


def _with_symbols(tensor: Any) -> tuple[Any, ...]:
  return tuple(_Size() if x is None else x for x in tensor.shape.as_list())


def _inferred(op: Op, inputs: _Named, outputs: _Named) -> dict[str, list[Any]]:
  """Returns the shapes of a node's outputs by its rule, given those of its inputs."""
  tensors = [x for each in outputs.values() for x in each]
  values = tensorflow_xla.attr_values(op, tensors[0].op.node_def)
  given = [x for arg in op.signature.inputs for x in inputs[arg.name]]
  found = shapes.infer(op, values, given, {}, _ALGEBRA)
  whole = [
    shape if shapes.is_whole(shape) else _with_symbols(tensor)
    for shape, tensor in zip(found, tensors, strict=True)
  ]
  return gradients.grouped(op.signature.outputs, values, whole)


def _surely_fitting(
  op: Op,
  gradient: gradients.Gradient,
  inputs: _Named,
  outputs: _Named,
  found: _Named,
) -> list[str]:
  """Names the inputs whose gradients have their shapes, whatever the sizes."""
  if op.is_elementwise and gradient.op.is_elementwise:
    return list(found)
  try:
    known = {k: list(map(_with_symbols, v)) for k, v in inputs.items()}
    known |= _inferred(op, known, outputs)
    arriving = {its: known[name] for name, its in gradient.arriving.items()}
    given = _inferred(gradient.op, known | arriving, found).values()
  except ValueError:
    return []
  return [
    name for name, x in zip(found, given, strict=True) if x == known[name]
  ]


def _checked_as_it_runs(op: Op, name: str, x: Any, found: Any) -> Any:
  # XLA and LiteRT drop or lack assertions, but refuse a negative size.
  wanted, own = (tf.concat([[tf.rank(t)], tf.shape(t)], 0) for t in (x, found))
  if x.shape.rank is None or found.shape.rank is None:
    fits = tf.raw_ops.Equal(x=wanted, y=own, incompatible_shape_error=False)
  else:
    fits = tf.equal(wanted, own)
  sizes = tf.where(tf.reduce_all(fits), wanted[1:], -2)
  message = f"{op.gradient} must give {name}_grad the shape of {name}"
  checked = tf.broadcast_to(found, sizes, re.sub(r"\W", "_", message))
  checked.set_shape(x.shape)
  return checked


def fitted(
  op: Op,
  gradient: gradients.Gradient,
  inputs: _Named,
  outputs: _Named,
  found: _Named,
) -> dict[str, list[Any]]:
  """Returns `found`, which raises now or when it runs unless it fits the inputs.

  Args:
    op: The op.
    gradient: The gradient that it declares.
    inputs: The inputs of one of its nodes, by name.
    outputs: That node's outputs, by name.
    found: The results of the gradient's op, by the name of each input.
  """
  results, unsure = {name: list(each) for name, each in found.items()}, []
  for name, each in found.items():
    for i, (x, y) in enumerate(zip(inputs[name], each, strict=True)):
      if (
        not tf.is_symbolic_tensor(y)
        and not tf.is_symbolic_tensor(x)
        and (x.dtype, x.shape.as_list()) == (y.dtype, y.shape.as_list())
      ):
        continue  # Eager mode's usual case, sooner.
      if x.dtype != y.dtype or not x.shape.is_compatible_with(y.shape):
        forms = (f"{t.dtype.name}{t.shape}" for t in (y, x))
        raise ValueError(gradients.misshapen(op, name, *forms))
      if not (x.shape.is_fully_defined() and y.shape.is_fully_defined()):
        unsure.append((name, i, x, y))
  sure = _surely_fitting(op, gradient, inputs, outputs, found) if unsure else []
  for name, i, x, y in unsure:
    if name not in sure:
      results[name][i] = _checked_as_it_runs(op, name, x, y)
  return results
