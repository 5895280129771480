"""Checks an op's registered gradient, on calls that the search has found."""

import contextlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._check.core import comparison, derivatives, training
from tf_opkit._check.fuzz.child import invoke, native, user_code
from tf_opkit._check.fuzz.inputs import calls, knobs
from tf_opkit._check.fuzz.request import Request
from tf_opkit._runtime.hosts import tensorflow_xla

Finding = tuple[str, str]  # Its level and message.

_NUDGE = 0.02  # Moves inputs off any kink, step or tie.


def _is_refusal(error: BaseException) -> bool:
  """Whether it says that there is no gradient. An IndexError or a KeyError does not."""
  return type(error) is LookupError or isinstance(error, NotImplementedError)


def form_defect(
  request: Request, name: str, arguments: calls.Arguments
) -> Finding | None:
  """Calls the op's gradient function, if it has one, and checks the result's form."""
  user_code.run_imports(request)
  try:
    function = _tensorflow.gradient_function(name)
  except LookupError:
    return None
  with tf.Graph().as_default(), native.blaming("gradient"):
    try:
      outputs = invoke.outputs(
        name, arguments, lambda a: tf.compat.v1.placeholder(a.dtype, a.shape)
      )
    except invoke.REFUSALS:
      return None
    if not function or not any(t.dtype.is_floating for t in outputs):
      return None
    op = outputs[0].op
    try:
      returned = function(
        op, *(tf.ones_like(t) if t.dtype.is_floating else None for t in outputs)
      )
    except (Exception, SystemExit) as error:  # It is the user's code.
      level = "warning" if _is_refusal(error) else "error"
      return level, f"Its gradient function raises {error!r:.300}."
    gradients = (
      list(returned) if isinstance(returned, list | tuple) else [returned]
    )
    if len(gradients) != len(op.inputs):
      return "error", (
        f"Its gradient function returns {len(gradients)} values for {len(op.inputs)} "
        "inputs. Return one for each input, or None for one that has no gradient."
      )
    for index, (x, gradient) in enumerate(
      zip(op.inputs, gradients, strict=True)
    ):
      dense = isinstance(gradient, tf.Tensor) and x.dtype.is_floating
      if dense and (
        gradient.dtype != x.dtype
        or not x.shape.is_compatible_with(gradient.shape)
      ):
        return "error", (
          f"The gradient of input {index} is {gradient.dtype.name}{gradient.shape}, "
          f"but that input is {x.dtype.name}{x.shape}."
        )
  return None


class _Function:
  """An op as a function of a call's real and complex inputs."""

  def __init__(self, op: str, arguments: calls.Arguments) -> None:
    self._op, self._arguments = op, arguments
    self._arrays = {
      k: v for k, v in knobs.slots(arguments).items() if v.dtype.kind in "fc"
    }
    self.left_out: set[int] = set()  # Outputs.

  def __call__(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    arguments = self._arguments
    for slot, tensor in zip(self._arrays, tensors, strict=True):
      arguments = knobs.put(arguments, slot, tensor)
    found = invoke.outputs(self._op, arguments, tf.constant)
    return [y for i, y in enumerate(found) if i not in self.left_out]

  def near(self, seed: int) -> list[tf.Tensor] | None:
    """Returns inputs near the call's, where its outputs are finite, if it finds any."""
    random = np.random.default_rng(seed)
    for start in np.array, np.abs:
      tensors = [
        tf.constant(
          (
            start(x) * random.uniform(1 - _NUDGE, 1, x.shape)
            + (x == 0) * _NUDGE * random.random(x.shape)
          ).astype(x.dtype)
        )
        for x in self._arrays.values()
      ]
      with contextlib.suppress(*invoke.REFUSALS):
        inexact = filter(comparison.is_inexact, self(tensors))
        if all(np.isfinite(y).all() for y in inexact):
          return tensors
    return None

  def leave_out_ignored(self, tensors: Sequence[tf.Tensor]) -> None:
    """Sets aside each later output that passes on no gradient, as a wrapper may."""
    if tensorflow_xla.served(self._op):  # It has .NoGradient() for that.
      return
    with tf.GradientTape(persistent=True) as tape:
      tape.watch(tensors)
      found = self(tensors)
    for index, y in enumerate(found[1:], 1):
      if comparison.is_inexact(y):
        self.left_out.add(index)
        with contextlib.suppress(Exception):  # It is the user's code.
          slopes = tape.gradient([y], tensors, derivatives.weights_for([y]))
          if any(
            x is not None and np.any(tf.convert_to_tensor(x)) for x in slopes
          ):
            self.left_out.remove(index)


def _fault(
  function: _Function, seed: int, is_thorough: bool
) -> BaseException | None:
  if not (tensors := function.near(seed)):
    return None
  try:
    if not seed:
      function.leave_out_ignored(tensors)
    if derivatives.check(function, tensors, is_lenient=True) and is_thorough:
      training.check(function, tensors)
  except (Exception, SystemExit) as error:  # It is the user's code.
    return error
  return None


def value_defect(
  request: Request, name: str, arguments: calls.Arguments, is_thorough: bool
) -> Finding | None:
  """Checks the gradient by finite differences and, if thorough, as in training."""
  user_code.run_imports(request)
  native.lay_out(native.FIRST)
  function = _Function(name, arguments)
  with native.blaming("gradient"):
    # Retry, in case the first point is on a kink.
    fault = _fault(function, 0, is_thorough) and _fault(
      function, 1, is_thorough
    )
  if fault is None or _is_refusal(fault):
    return None
  text = " ".join(str(fault).split()).rstrip(".")
  text = text if len(text) < 400 else f"{text[:120]} ... {text[-250:]}"
  if isinstance(fault, derivatives.FlatError):
    return "warning", f"Its gradient is not 0 where the op is flat: {text}."
  if not isinstance(fault, AssertionError):
    return "warning", f"Its gradient refuses a call that it accepts: {text}."
  prefix = "Its gradient is wrong: " if text[0].islower() else ""
  return "error", f"{prefix}{text}."


def has_gradient(request: Request, name: str) -> bool:
  """Whether a function is registered for the op."""
  user_code.run_imports(request)
  with contextlib.suppress(LookupError):
    return _tensorflow.gradient_function(name) is not None
  return False
