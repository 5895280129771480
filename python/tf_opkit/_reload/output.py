"""Brings what kernels print to the notebook cell that ran them."""

import ctypes
import fcntl
import functools
import os
import stat
import sys
import termios
import time
from typing import Any

_LINE_BUFFERED = 1
_TIMEOUT_SECONDS = 2


def to_notebook() -> None:
  """Starts forwarding the output, if this process is a Jupyter kernel."""
  shell = "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython()
  if shell:
    _start(shell.events)


@functools.cache
def _start(events: Any) -> None:
  # Jupyter reads the process's output from a pipe, which libc would buffer in blocks.
  libc = ctypes.CDLL(None)
  stdout = ctypes.c_void_p.in_dll(libc, "stdout")
  libc.setvbuf(stdout, None, _LINE_BUFFERED, ctypes.c_size_t(0))

  def finish_cell() -> None:
    libc.fflush(stdout)
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while (_is_unread(1) or _is_unread(2)) and time.monotonic() < deadline:
      time.sleep(0.001)
    time.sleep(0.005)  # For Jupyter's threads to pass on what they have read.

  events.register("post_execute", finish_cell)


def _is_unread(descriptor: int) -> bool:
  return stat.S_ISFIFO(os.fstat(descriptor).st_mode) and any(
    fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4))
  )
