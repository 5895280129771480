"""Makes calls that are large enough to show a narrow sum or a narrow index."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from tf_opkit._check.core import comparison
from tf_opkit._check.fuzz.child import invoke, native, outputs
from tf_opkit._check.fuzz.child.outcomes import Defect, Outcome
from tf_opkit._check.fuzz.inputs import axes, calls

# A sum of this many of _VALUES is far past where float16 stops growing.
_MANY = 8209
# Exact in both half types.
_VALUES = (16 + np.arange(61) * 29 % 48) / 64
_CLOSE, _FAR = 0.03, 0.1
MULTIPLE = 256  # Of each length that `reach` takes.


def _errors(
  op: str, narrow: calls.Arguments, wide: calls.Arguments
) -> list[tuple[float, str]]:
  """Returns each output's error relative to its norm, and its worst element."""

  def results(arguments: calls.Arguments) -> list[calls.Array]:
    arguments = calls.map_arrays(
      lambda a: (
        np.resize(_VALUES, a.shape).astype(a.dtype)
        if comparison.is_inexact(a)
        else a
      ),
      arguments,
    )
    tensors = invoke.outputs(op, arguments, invoke.fresh_tensor)
    return [comparison.as_array(x).ravel() for x in tensors]

  errors = []
  for found, wanted in zip(results(narrow), results(wide), strict=True):
    error = 0.0, ""
    if found.shape == wanted.shape and tf.as_dtype(found.dtype).is_floating:
      with np.errstate(all="ignore"):
        # What the type cannot hold is not the kernel's fault.
        b = wanted.astype(found.dtype).astype(float)
        a, b = found.astype(float)[np.isfinite(b)], b[np.isfinite(b)]
      if b.any():
        gaps = np.nan_to_num(np.abs(a - b), nan=1e30, posinf=1e30)
        at = gaps.argmax()
        text = f"{a[at]:g} where the float32 kernel gives {b[at]:g}"
        error = float(np.linalg.norm(gaps) / np.linalg.norm(b)), text
    errors.append(error)
  return errors


def compare_with_float(
  op: str, narrow: calls.Arguments, wide: calls.Arguments, axis: axes.Axis
) -> Outcome:
  """Finds a result in a half type that is close on a short axis, but not on a long one.

  One that is far on both is most likely ill-conditioned.
  """
  native.lay_out(native.FIRST)
  longer = [axes.stretched(x, axis, _MANY) for x in (narrow, wide)]
  try:
    pairs = zip(_errors(op, narrow, wide), _errors(op, *longer), strict=True)
  except invoke.REFUSALS:
    return Outcome()
  for index, ((short, _), (long, text)) in enumerate(pairs):
    if short < _CLOSE and long > _FAR:
      message = (
        f"for {axes.shapes(longer[0])}, output {index} has {text}. Keep each sum in "
        "a float, and convert it at the end."
      )
      return Outcome(defect=Defect("low-precision", message))
  return Outcome()


@dataclasses.dataclass
class Reach(Outcome):
  """`fractions` says how far the kernel got into each large tensor, by its name."""

  fractions: dict[str, float] = dataclasses.field(default_factory=dict)


def reach(
  op: str, arguments: calls.Arguments, axis: axes.Axis, length: int
) -> Reach:
  """Makes a call on zeros that take no memory until they are touched.

  A ParallelFor makes only its first and last calls. The process ends once the kernel
  has touched a few megabytes.
  """
  tensors: dict[str, tf.Tensor] = {}

  def convert(array: calls.Array) -> tf.Tensor:
    if not array.ndim or any(array.strides) or not array.size:
      tensor = invoke.fresh_tensor(array)
    else:  # Each size that Empty takes is an int32.
      shape = [MULTIPLE, math.prod(array.shape) // MULTIPLE]
      empty = tf.raw_ops.Empty(shape=shape, dtype=array.dtype, init=False)
      tensor = tf.reshape(empty, np.int64(array.shape))
    tensors[f"input {len(tensors)}"] = tensor
    return tensor

  native.lay_out(native.FIRST)
  large = axes.stretched(arguments, axis, length, axes.zeros)
  try:
    with native.lazy_tensors(), native.running_loops(native.ENDS_ONLY):
      results = invoke.outputs(op, large, convert)
  except invoke.REFUSALS as error:
    return Reach(refusal=str(error))
  tensors |= {f"output {index}": x for index, x in enumerate(results)}
  return Reach(
    fractions={
      name: native.touched_fraction(outputs.address(tensor))
      for name, tensor in tensors.items()
    }
  )
