"""Compares the outputs of two calls, and an op's inputs before and after a call."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_opkit._check.core import tolerances

Array: TypeAlias = np.ndarray[Any, Any]

HANDLE_TYPES = (tf.resource, tf.variant)


def as_array(tensor: tf.Tensor) -> Array:
  """Copies a tensor. Strings are objects, even in a scalar, and handles are zeros."""
  if tensor.dtype in HANDLE_TYPES:
    return np.zeros(tensor.shape, bool)
  return np.asarray(
    tensor.numpy(), object if tensor.dtype == tf.string else None
  )


def is_inexact(value: Any) -> bool:
  """Whether an array or a tensor has a floating-point or complex type."""
  return bool(tf.as_dtype(value.dtype).real_dtype.is_floating)


def digest(values: Iterable[Array]) -> bytes:
  """Returns a hash that is equal for arrays that are equal bit for bit."""
  total = hashlib.sha1(usedforsecurity=False)
  for value in values:
    total.update(str(value.shape).encode())
    total.update(
      repr(value.tolist()).encode()
      if value.dtype == object
      else value.tobytes()
    )
  return total.digest()


def input_change(before: Iterable[Array], inputs: Iterable[tf.Tensor]) -> str:
  """Says if a call has written to its inputs, or returns ""."""
  if digest(before) == digest(map(as_array, inputs)):
    return ""
  return "It changes an input that its caller still holds."


def _are_close(
  found: Array, wanted: Array, tolerance: tolerances.Tolerance
) -> Array:
  if not is_inexact(found):
    return np.asarray(found == wanted)
  dtype = tf.as_dtype(found.dtype)
  wide = complex if dtype.is_complex else float
  with np.errstate(all="ignore"):
    found, wanted = found.astype(wide), wanted.astype(wide)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    rtol, atol = tolerance(dtype.real_dtype, scale)
    return np.asarray(np.isclose(found, wanted, rtol, atol, equal_nan=True))


def difference(
  found: Sequence[Array],
  wanted: Sequence[Array],
  tolerance: tolerances.Tolerance,
  where: str = "in eager mode",
) -> str:
  """Describes the first output that differs, or returns "".

  `where` says where `wanted` comes from. Only floats have a tolerance.
  """
  if len(found) != len(wanted):
    return f"There are {len(found)} outputs, but {len(wanted)} {where}."
  for index, (a, b) in enumerate(zip(found, wanted, strict=True)):
    if a.shape != b.shape:
      return f"Output {index} has shape {a.shape}, but {b.shape} {where}."
    if a.dtype == b.dtype and a.tobytes() == b.tobytes():
      continue
    if (wrong := np.flatnonzero(~_are_close(a, b, tolerance))).size:
      at = wrong[0]
      return (
        f"Element {at} of output {index} is {a.flat[at]}, but {b.flat[at]} "
        f"{where}. {wrong.size} of {a.size} elements differ."
      )
  return ""
