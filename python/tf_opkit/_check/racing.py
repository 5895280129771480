"""Calls one kernel from several threads at once, for both checkers."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import TypeVar

_T = TypeVar("_T")
_THREADS, _FEWEST_TURNS, _MOST_TURNS = 4, 3, 40


def race(
  calls: Sequence[Callable[[], _T]], seconds: float
) -> list[tuple[int, _T]]:
  """Makes the calls over and over. Returns each result, with its call's index.

  TensorFlow keeps one kernel for all eager calls with the same types and attrs.
  """
  start = threading.Barrier(_THREADS)

  def work(thread: int) -> list[tuple[int, _T]]:
    start.wait()
    deadline, results = time.monotonic() + seconds, []
    for turn in range(_MOST_TURNS):
      index = (thread + turn) % len(calls)
      results.append((index, calls[index]()))
      if turn + 1 >= _FEWEST_TURNS and time.monotonic() > deadline:
        break
    return results

  with futures.ThreadPoolExecutor(_THREADS) as pool:
    return [x for results in pool.map(work, range(_THREADS)) for x in results]
