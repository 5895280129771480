"""Gradients that can be registered again."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

_traced: set[str] = set()  # The ops whose present gradient a graph holds.


def register_gradient(op_name: str) -> Callable[[_Function], _Function]:
  """Does as `tf.RegisterGradient`, but replaces any gradient that the op has.

  So the code that uses it can run again, as a notebook's cell does. A function
  that was traced with the last gradient keeps it, and one line then says so.

  Args:
    op_name: As REGISTER_OP spells it. The op must be loaded.

  Raises:
    TypeError: `op_name` is not a string.
    LookupError: There is no such op.
  """
  import tensorflow as tf

  from tf_opkit import _tensorflow
  from tf_opkit._live import versions

  if not isinstance(op_name, str):
    raise TypeError('Give the op\'s name: @tf_opkit.register_gradient("MyOp").')
  if not _tensorflow.op_exists(name := versions.present_name(op_name)):
    raise LookupError(
      f"There is no op {op_name!r}. Load it first, and spell it as REGISTER_OP "
      "does."
    )

  def register(function: _Function) -> _Function:
    @functools.wraps(function)
    def gradient(op: Any, *gradients: Any) -> Any:
      if not tf.executing_eagerly():
        _traced.add(op.type)
      return function(op, *gradients)

    if name in _traced:
      _traced.remove(name)
      print(
        f"tf_opkit: functions that were traced with the last gradient of {op_name} "
        "keep it. Wrap them in a new tf.function; in Keras, compile again.",
        file=sys.stderr,
      )
    _tensorflow.set_gradient_function(name, gradient)
    return function

  return register


def inherit(old: str, new: str) -> None:
  """Gives a new version of an op the gradient of the last, unless it has one."""
  from tf_opkit import _tensorflow

  for source in (new, old):
    try:
      gradient = _tensorflow.gradient_function(source)
    except LookupError:
      continue
    _tensorflow.set_gradient_function(new, gradient)
    return
