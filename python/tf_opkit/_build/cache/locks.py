"""Locks between processes, which forked children do not inherit."""

import contextlib
import os
import pathlib
from collections.abc import Iterator

_open: set["Lock"] = set()


class Lock:
  """A lock on a file. The file's contents are never changed."""

  def __init__(self, path: pathlib.Path) -> None:
    self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

  def take(self, *, shared: bool = False) -> bool:
    """Tries to take the lock without blocking, and returns whether it did."""
    import fcntl  # Here, so that the package imports on any system.

    try:
      kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
      fcntl.flock(self._file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
      return False
    return True

  def close(self) -> None:
    """Releases the lock."""
    if self in _open:
      _open.remove(self)
      os.close(self._file)


@contextlib.contextmanager
def opened(path: pathlib.Path) -> Iterator[Lock]:
  """Yields a lock that is not yet taken."""
  _open.add(lock := Lock(path))
  with contextlib.closing(lock):
    yield lock


def _close_all() -> None:
  for lock in list(_open):
    lock.close()


if hasattr(os, "register_at_fork"):
  os.register_at_fork(after_in_child=_close_all)
