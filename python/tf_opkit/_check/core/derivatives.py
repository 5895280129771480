"""Compares a function's gradient with finite differences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_opkit._check.core import constants

Function = Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]

PRECISE = (tf.float32, tf.float64)
_EPSILONS = {
  tf.bfloat16: 2**-7,
  tf.float16: 2**-10,
  tf.float32: 2**-23,
  tf.float64: 2**-52,
}
_MAX_ELEMENTS, _LENIENT_ELEMENTS = 24, 8  # Of each input.
_TOLERANCE, _LENIENT_TOLERANCE = 0.002, 0.02


class _Slopes(NamedTuple):
  """The one-sided differences for one step. `noise` bounds their rounding error."""

  left: float
  right: float
  noise: float

  @property
  def mean(self) -> float:
    return (self.left + self.right) / 2


class FlatError(AssertionError):
  """A gradient is not zero where the function is flat, as a straight-through one."""


def _is_close(claimed: float, slopes: Sequence[_Slopes]) -> bool:
  """Whether the last two steps match, as the noise may be underestimated."""
  return (
    claimed != 0
    and len(slopes) > 1
    and all(
      abs(claimed - x.mean) <= _TOLERANCE * abs(claimed) for x in slopes[-2:]
    )
  )


def _is_surely_wrong(claimed: float, slopes: Sequence[_Slopes]) -> bool:
  """Whether three steps in a row, on both sides, agree on another slope."""
  for start in range(len(slopes) - 2):
    run = slopes[start : start + 3]
    sides = [side for x in run for side in (x.left, x.right)]
    gap = abs(claimed - run[1].mean)
    least = _LENIENT_TOLERANCE * max(abs(claimed), abs(run[1].mean))
    if not gap <= max(least, 10 * (max(sides) - min(sides)), 10 * run[0].noise):
      return True
  return False


def _agrees(claimed: float, slopes: Sequence[_Slopes]) -> tuple[bool, float]:
  """Judges a derivative, and returns the best estimate of it too.

  No one step suits every function, in float32 least of all. As the step doubles,
  rounding matters less and curvature more, so the estimates are trusted for as
  long as they agree within their rounding errors.

  Args:
    claimed: The gradient function's value.
    slopes: For each step, smallest first.
  """
  low, high, estimate, error = -np.inf, np.inf, np.nan, np.inf
  for left, right, noise in slopes:
    slope = (left + right) / 2
    low, high = max(low, slope - noise), min(high, slope + noise)
    if low > high:
      break
    estimate, error = slope, 3 * noise
  # At a kink the slopes differ however small the step, and any between will do.
  left, right, noise = slopes[0]
  at_kink = abs(left - right) > 10 * noise + 0.1 * max(abs(left), abs(right))
  if (
    at_kink
    and min(left, right) - 3 * noise <= claimed <= max(left, right) + 3 * noise
  ):
    return True, estimate
  return abs(claimed - estimate) <= error + _TOLERANCE * abs(estimate), estimate


def in_real_parts(
  function: Function, inputs: Sequence[tf.Tensor]
) -> tuple[Function, list[tf.Tensor]]:
  """Returns the function and inputs, with each complex number as a pair of reals."""

  def in_parts(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    return [
      tf.stack([tf.math.real(t), tf.math.imag(t)], -1)
      if t.dtype.is_complex
      else t
      for t in tensors
    ]

  def of_parts(parts: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    joined = [
      tf.complex(part[..., 0], part[..., 1]) if x.dtype.is_complex else part
      for part, x in zip(parts, inputs, strict=True)
    ]
    return in_parts(function(joined))

  return of_parts, in_parts(inputs)


def weights_for(tensors: Sequence[tf.Tensor], seed: int = 0) -> list[tf.Tensor]:
  """Returns random weights, which expose a gradient that ignores the incoming one."""
  random = np.random.default_rng(seed)
  return [
    tf.constant(random.uniform(0.5, 2, x.shape), x.dtype) for x in tensors
  ]


def check(
  function: Function, inputs: Sequence[tf.Tensor], is_lenient: bool = False
) -> bool:
  """Raises AssertionError if the gradient is wrong.

  Args:
    function: What to differentiate.
    inputs: The point at which to differentiate it.
    is_lenient: For random inputs. It then reports an error only where the
      function is clearly smooth, and does not take None for zero.

  Returns:
    Whether there was a gradient to check.

  Raises:
    LookupError: An op has no gradient.
  """
  held, _ = in_real_parts(constants.held(function, inputs), inputs)
  function, parts = in_real_parts(function, inputs)
  # Half types are imprecise, so they are checked only if there is no wider one.
  return _check(function, held, parts, PRECISE, is_lenient) or (
    not is_lenient
    and _check(function, held, parts, tuple(_EPSILONS), is_lenient)
  )


def _check(
  function: Function,
  held: Function,
  inputs: Sequence[tf.Tensor],
  types: Sequence[tf.DType],
  is_lenient: bool,
) -> bool:
  random = np.random.default_rng(0)
  watched = [i for i, x in enumerate(inputs) if x.dtype in types]
  with tf.GradientTape() as tape:
    tape.watch([inputs[i] for i in watched])
    outputs = [y for y in function(inputs) if y.dtype in types]
  if not (watched and outputs):
    return False
  weights = weights_for(outputs)
  gradients = tape.gradient(outputs, [inputs[i] for i in watched], weights)
  if all(gradient is None for gradient in gradients):
    raise LookupError("no gradient reaches any input")

  def weighted(tensors: Sequence[tf.Tensor]) -> Any:
    values = [np.ravel(y).astype(float) for y in tensors if y.dtype in types]
    return np.concatenate(values) * all_weights

  all_weights = np.concatenate([np.ravel(w).astype(float) for w in weights])
  centre = weighted(held(inputs))
  epsilon = max(
    _EPSILONS[t.dtype] for t in [*outputs, *(inputs[i] for i in watched)]
  )

  def slopes_at(which: int, index: int, claimed: float) -> list[_Slopes]:
    """Returns the slopes for growing steps, or [] once they confirm `claimed`."""
    x = np.array(inputs[which])
    origin = float(x.flat[index])
    slopes: list[_Slopes] = []
    smallest = (abs(origin) or 1) * max(epsilon**0.5 / 16, 2 * epsilon)
    # In a half type, rounding would hide the curvature of longer steps.
    count = 22 if epsilon < 1e-4 else int(np.log2(0.25 / (2 * epsilon))) + 1
    for step in smallest * 2.0 ** np.arange(count):
      sides = []
      for moved in (origin - step, origin + step):
        x.flat[index] = moved
        try:
          values = weighted(
            held([*inputs[:which], tf.constant(x), *inputs[which + 1 :]])
          )
        except (tf.errors.OpError, ValueError):  # We have left its domain.
          return slopes
        with np.errstate(invalid="ignore"):
          change = np.where(
            (values == centre) | (np.isnan(values) & np.isnan(centre)),
            0,
            values - centre,
          )
        sides.append((change, change.sum() / (float(x.flat[index]) - origin)))
      (left_change, left), (right_change, right) = sides
      if not np.isfinite(left + right):
        break
      touched = (left_change != 0) | (right_change != 0)
      size = (
        np.linalg.norm(centre[touched])
        if touched.any()
        else np.abs(centre[np.isfinite(centre)]).max(initial=0)
      )
      size += abs(left + right) * (abs(origin) + step)
      slopes.append(_Slopes(left, right, 4 * epsilon * size / step))
      if _is_close(claimed, slopes):
        return []
    return slopes

  most = _LENIENT_ELEMENTS if is_lenient else _MAX_ELEMENTS
  flat = ""
  for which, gradient in zip(watched, gradients, strict=True):
    if gradient is None and is_lenient:
      continue
    x = inputs[which]
    claimed = np.asarray(
      tf.zeros_like(x) if gradient is None else tf.convert_to_tensor(gradient)
    )
    if claimed.shape != x.shape:
      raise AssertionError(
        f"tensor {which} has shape {x.shape}, but its gradient has {claimed.shape}"
      )
    some = random.permutation(claimed.size)[: most - 2]
    for index in sorted({0, claimed.size - 1, *some}) if claimed.size else ():
      value = float(claimed.flat[index])
      if not np.isfinite(np.ravel(x)[index]) or (
        is_lenient and not np.isfinite(value)
      ):
        continue
      if not (slopes := slopes_at(which, index, value)):
        continue
      right, estimate = _agrees(value, slopes)
      if right or (is_lenient and not _is_surely_wrong(value, slopes)):
        continue
      text = (
        f"at element {index} of tensor {which}, the gradient of a weighted sum of the "
        f"outputs is {value:.6g}, but finite differences give {estimate:.6g}"
      )
      if estimate:
        raise AssertionError(text)
      flat = flat or text
  if flat:
    raise FlatError(flat)
  return True
