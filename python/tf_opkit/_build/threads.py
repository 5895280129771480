"""Runs the work of a build in parallel."""

import os
from collections.abc import Callable, Iterable
from concurrent import futures
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def cores() -> int:
  """Returns how many processors this process may use."""
  return len(os.sched_getaffinity(0))


def for_each(
  work: Callable[[_Item], _Result],
  items: Iterable[_Item],
  threads: int,
  on_interrupt: Callable[[], None] = lambda: None,
) -> list[_Result]:
  """Returns the results in order. Once one has failed, no more are started."""
  pool = futures.ThreadPoolExecutor(threads)
  try:
    jobs = [pool.submit(work, item) for item in items]
    futures.wait(jobs, return_when=futures.FIRST_EXCEPTION)
    pool.shutdown(cancel_futures=True)
  except BaseException:
    on_interrupt()
    pool.shutdown(cancel_futures=True)
    raise
  return [job.result() for job in jobs]
