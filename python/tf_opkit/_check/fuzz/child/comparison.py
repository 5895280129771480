"""Says whether a GPU kernel's results are those of the op's CPU kernel."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_opkit._check.fuzz.inputs import calls

# A GPU adds in another order, fuses products with sums, and has other functions.
_TOLERANCES = {"float16": 3e-2, "bfloat16": 1e-1}
_USUAL_TOLERANCE = 1e-3
_SMALLEST, _LARGEST = 1e-12, 1e4


def is_real(array: calls.Array) -> bool:
  return array.dtype.kind == "c" or bool(tf.as_dtype(array.dtype).is_floating)


def _sizes(array: calls.Array) -> calls.Array:
  return np.asarray(np.abs(array.astype(complex).ravel()))


def are_comparable(arguments: calls.Arguments) -> bool:
  """Whether its numbers are ordinary.

  The devices may rightly differ on NaN, on overflow, and on subnormal numbers, which
  TensorFlow's CPU kernels take for zero.
  """
  reals = [*filter(is_real, calls.arrays(arguments))]
  reals += [np.array(x) for x in arguments.values() if isinstance(x, float)]
  sizes = np.concatenate([np.zeros(1), *map(_sizes, reals)])
  return bool(
    np.all((sizes == 0) | ((sizes >= _SMALLEST) & (sizes <= _LARGEST)))
  )


def difference(
  on_gpu: Sequence[calls.Array], on_cpu: Sequence[calls.Array]
) -> str:
  """Describes the first difference that rounding does not explain, or returns ""."""
  for index, (found, wanted) in enumerate(zip(on_gpu, on_cpu, strict=True)):
    if found.shape != wanted.shape:
      return f"Output {index} has shape {found.shape}, and {wanted.shape} on the CPU."
    if is_real(wanted):
      tolerance = _TOLERANCES.get(wanted.dtype.name, _USUAL_TOLERANCE)
      # A small result may be what is left of large terms.
      scale = max(_sizes(wanted[np.isfinite(wanted)]).max(initial=0), 0.1)
      a, b = found.astype(complex), wanted.astype(complex)
      is_same = np.isclose(
        a, b, tolerance, tolerance * scale / 10, equal_nan=True
      )
    else:
      is_same = np.asarray(found == wanted)
    if (wrong := np.flatnonzero(~is_same)).size:
      at = wrong[0]
      return (
        f"Element {at} of output {index} is {found.flat[at]}, and {wanted.flat[at]} on "
        f"the CPU. {wrong.size} of {found.size} elements differ."
      )
  return ""
