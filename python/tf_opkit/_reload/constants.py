"""Drops the results that TensorFlow keeps of eager calls with no input.

It runs each eager op as a small function, and folds such an op there.
"""

import collections
import contextlib
from collections.abc import Iterator

from tf_opkit import _tensorflow

_reloads = collections.Counter[str]()  # By TensorFlow's name of the op.


def forget(op: str) -> None:
  """Has the next eager call of an op that was reloaded run its kernel."""
  _reloads[op] += 1
  _tensorflow.forget_eager_calls(op)


@contextlib.contextmanager
def around_call(op: str) -> Iterator[None]:
  """Drops the result of a call that was running during a reload."""
  before = _reloads[op]
  try:
    yield
  finally:
    if _reloads[op] != before:
      _tensorflow.forget_eager_calls(op)
