"""How far two floating-point results may differ."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

# Gives rtol and atol, for an output's type and its largest finite magnitude.
Tolerance = Callable[[tf.DType, float], tuple[float, float]]


class _Relative(NamedTuple):
  same_device: float
  across_devices: float  # About half of the type's digits.
  gradient: float  # Between two ways of taking it.


RELATIVE = {
  tf.bfloat16: _Relative(4e-2, 1e-1, 2e-1),
  tf.float16: _Relative(1e-2, 3e-2, 5e-2),
  tf.float32: _Relative(1e-5, 1e-3, 1e-3),
  tf.float64: _Relative(1e-10, 1e-8, 1e-6),
}


def same_device(dtype: tf.DType, scale: float) -> tuple[float, float]:
  """For a reference, and for other ways of running an op on the CPU."""
  rtol = RELATIVE.get(dtype, RELATIVE[tf.float64]).same_device
  # TensorFlow's CPU kernels flush subnormal numbers to zero, and others may not.
  tiny = np.finfo(np.float64 if dtype == tf.float64 else np.float32).tiny
  return rtol, max(rtol * min(1, scale or 1), float(tiny))


def across_devices(inputs: Iterable[Any], least_scale: float = 0) -> Tolerance:
  """For a GPU, which sums in another order and fuses multiplies with adds.

  Args:
    inputs: The call's arrays or tensors.
    least_scale: Smaller outputs get the atol of one this large.
  """
  types = {tf.as_dtype(x.dtype).real_dtype for x in inputs}
  has_narrow_input = any(x.is_floating and x != tf.float64 for x in types)

  def tolerance(dtype: tf.DType, scale: float) -> tuple[float, float]:
    if dtype == tf.float64 and has_narrow_input:
      dtype = tf.float32  # The kernel may compute in that type.
    rtol = RELATIVE.get(dtype, RELATIVE[tf.float32]).across_devices
    # A small element may be what is left after large terms cancel.
    atol = rtol / 10 * max(scale, least_scale)
    return rtol, max(atol, same_device(dtype, scale)[1])

  return tolerance


def repeated(dtype: tf.DType, scale: float) -> tuple[float, float]:
  """For two runs of a large random call, whose threads may add in any order."""
  return 1e-2, 1e-3


def exact(dtype: tf.DType, scale: float) -> tuple[float, float]:
  """For two runs that must agree in every digit."""
  return 0, 0
