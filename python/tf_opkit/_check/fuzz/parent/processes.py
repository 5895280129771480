"""Ensures that the checker leaves no process behind."""

import contextlib
import ctypes
import os
import pathlib
import signal
from collections.abc import Iterator

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def end_with(parent: int, number: int = signal.SIGKILL) -> None:
  """Makes Linux signal this process when its parent ends."""
  ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(number))
  if os.getppid() != parent:
    os._exit(1)


def _children() -> Iterator[int]:
  for stat in pathlib.Path("/proc").glob("[0-9]*/stat"):
    with contextlib.suppress(OSError):
      if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
        yield int(stat.parent.name)


@contextlib.contextmanager
def killing_descendants() -> Iterator[None]:
  """Adopts this process's orphaned descendants, and in the end kills them all."""
  ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
  try:
    yield
  finally:
    ending = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
    signal.pthread_sigmask(signal.SIG_BLOCK, ending)
    while children := list(_children()):
      for child in children:
        with contextlib.suppress(OSError):
          os.kill(child, signal.SIGKILL)
          os.waitpid(child, 0)
