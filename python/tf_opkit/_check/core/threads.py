"""Checks that concurrent calls of one kernel do not disturb each other."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures

import tensorflow as tf

from tf_opkit._check.core import comparison, tolerances

_Outputs = Sequence[tf.Tensor]
# A call, and the outputs that it gives in a single thread.
Case = tuple[Callable[[], _Outputs], _Outputs]

_THREADS, _MIN_CALLS, _MAX_CALLS, _SECONDS = 4, 3, 40, 0.06


def difference(cases: Sequence[Case], tolerance: tolerances.Tolerance) -> str:
  """Repeats the calls from several threads. Describes a wrong result, or returns "".

  TensorFlow keeps one kernel for all eager calls with the same types and attrs.
  """
  start = threading.Barrier(_THREADS)

  def work(thread: int) -> list[tuple[_Outputs, _Outputs]]:
    start.wait()
    deadline, results = time.monotonic() + _SECONDS, []
    for turn in range(_MAX_CALLS):
      call, wanted = cases[(thread + turn) % len(cases)]
      results.append((call(), wanted))
      if turn + 1 >= _MIN_CALLS and time.monotonic() > deadline:
        break
    return results

  with futures.ThreadPoolExecutor(_THREADS) as pool:
    results = list(pool.map(work, range(_THREADS)))
  for pair in itertools.chain(*results):
    found, wanted = (list(map(comparison.as_array, x)) for x in pair)
    if text := comparison.difference(found, wanted, tolerance, "in one thread"):
      return text
  return ""
