"""Holds a function's gradient against finite differences."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

Function = Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]

_PRECISE = (tf.float32, tf.float64)
_EPSILONS = {
  tf.bfloat16: 2**-7,
  tf.float16: 2**-10,
  tf.float32: 2**-23,
  tf.float64: 2**-52,
}
_MOST_ELEMENTS = 24  # Of each input.
_TOLERANCE = 0.002


def _agrees(
  claimed: float, slopes: Sequence[tuple[float, float, float]]
) -> tuple[bool, float]:
  """Judges a derivative, and returns the best estimate of it too.

  No one step suits every function, in float32 least of all. As the step doubles,
  rounding matters less and curvature more, so the estimates are trusted for as
  long as they agree within their rounding errors.

  Args:
    claimed: The gradient function's value.
    slopes: For each step, smallest first: the slope to the left, the slope to the
      right, and how far rounding may have moved their mean.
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
  # Where the function rounds more than we allowed for, two steps in a row will do.
  close = [
    abs(claimed - (a + b) / 2) <= _TOLERANCE * abs(claimed)
    for a, b, _ in slopes
  ]
  return (
    abs(claimed - estimate) <= error + _TOLERANCE * abs(estimate)
    or (claimed != 0 and any(a and b for a, b in itertools.pairwise(close)))
  ), estimate


def check(function: Function, inputs: Sequence[tf.Tensor]) -> bool:
  """Raises AssertionError if the gradient is wrong.

  Returns:
    Whether there was a gradient to check.

  Raises:
    LookupError: An op has no gradient.
  """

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

  # Half types blur the differences, so they count only where there is no other.
  parts = in_parts(inputs)
  return _check(of_parts, parts, _PRECISE) or _check(
    of_parts, parts, tuple(_EPSILONS)
  )


def _check(
  function: Function, inputs: Sequence[tf.Tensor], types: Sequence[tf.DType]
) -> bool:
  random = np.random.default_rng(0)
  watched = [i for i, x in enumerate(inputs) if x.dtype in types]
  with tf.GradientTape() as tape:
    tape.watch([inputs[i] for i in watched])
    outputs = [y for y in function(inputs) if y.dtype in types]
  if not (watched and outputs):
    return False
  # Uneven weights, so that a gradient which ignores its incoming one is wrong.
  weights = [
    tf.constant(random.uniform(0.5, 2, y.shape), y.dtype) for y in outputs
  ]
  gradients = tape.gradient(outputs, [inputs[i] for i in watched], weights)
  if all(gradient is None for gradient in gradients):
    raise LookupError("no gradient reaches any input")

  def weighted(tensors: Sequence[tf.Tensor]) -> Any:
    values = [np.ravel(y).astype(float) for y in tensors if y.dtype in types]
    return np.concatenate(values) * all_weights

  all_weights = np.concatenate([np.ravel(w).astype(float) for w in weights])
  centre = weighted(outputs)
  epsilon = max(
    _EPSILONS[t.dtype] for t in [*outputs, *(inputs[i] for i in watched)]
  )

  def slopes_at(which: int, index: int) -> list[tuple[float, float, float]]:
    x = np.array(inputs[which])
    origin = float(x.flat[index])
    slopes: list[tuple[float, float, float]] = []
    smallest = (abs(origin) or 1) * max(epsilon**0.5 / 16, 2 * epsilon)
    # In a half type, rounding would hide the curvature of longer steps.
    count = 22 if epsilon < 1e-4 else int(np.log2(0.25 / (2 * epsilon))) + 1
    for step in smallest * 2.0 ** np.arange(count):
      sides = []
      for moved in (origin - step, origin + step):
        x.flat[index] = moved
        try:
          values = weighted(
            function([*inputs[:which], tf.constant(x), *inputs[which + 1 :]])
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
      slopes.append((left, right, 4 * epsilon * size / step))
    return slopes

  for which, gradient in zip(watched, gradients, strict=True):
    x = inputs[which]
    claimed = np.asarray(
      tf.zeros_like(x) if gradient is None else tf.convert_to_tensor(gradient)
    )
    if claimed.shape != x.shape:
      raise AssertionError(
        f"tensor {which} has shape {x.shape}, but its gradient has {claimed.shape}"
      )
    some = random.permutation(claimed.size)[: _MOST_ELEMENTS - 2]
    for index in sorted({0, claimed.size - 1, *some}) if claimed.size else ():
      if np.isfinite(np.ravel(x)[index]) and (
        slopes := slopes_at(which, index)
      ):
        right, estimate = _agrees(float(claimed.flat[index]), slopes)
        if not right:
          raise AssertionError(
            f"at element {index} of tensor {which}, the gradient of a "
            f"weighted sum of the "
            f"outputs is {claimed.flat[index]:.6g}, but finite "
            f"differences give {estimate:.6g}"
          )
  return True
