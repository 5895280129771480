"""Drops the results that TensorFlow keeps of eager calls with no input.

TensorFlow runs each eager op as a small function, and constant-folds such an op there.
"""

import collections
import contextlib
from collections.abc import Iterator

from tf_opkit._reload import private_api

_reloads = collections.Counter[str]()  # By TensorFlow's name of the op.


def forget(op: str) -> None:
  """Makes the next eager call of a reloaded op run its kernel."""
  _reloads[op] += 1
  private_api.forget_eager_calls(op)


@contextlib.contextmanager
def around_call(op: str) -> Iterator[None]:
  """Drops the result of a call that was running during a reload."""
  before = _reloads[op]
  try:
    yield
  finally:
    if _reloads[op] != before:
      private_api.forget_eager_calls(op)
