"""Runs functions in a child process, which is replaced if it crashes or hangs."""

import contextlib
import multiprocessing
import os
import pathlib
import resource
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from multiprocessing import connection
from typing import Any, TypeVar

from tf_opkit._check.fuzz.child import server
from tf_opkit._check.fuzz.child.outcomes import Defect
from tf_opkit._check.fuzz.parent import (
  crashes,
  processes,
  shared_memory,
  symbols,
)
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError

_T = TypeVar("_T")
_START_SECONDS = 120
_POLL_SECONDS = 0.05  # How often memory and disk are measured.
_LOG_BYTES = 20_000


class DiedError(Exception):
  """The child crashed, or passed a limit."""

  def __init__(self, defect: Defect) -> None:
    super().__init__(defect.message)
    self.defect = defect


class Executor:
  """A child of a process that has imported TensorFlow but run nothing.

  Attributes:
    shared: The memory that the last call wrote its trace to.
    blocks: The basic blocks of an instrumented library that any call entered.
    guarded: Whether the child's tensors have guard pages.
  """

  def __init__(
    self, request: Request, folder: str, code: symbols.Symbols
  ) -> None:
    self._request, self._code = request, code
    self._folder = pathlib.Path(tempfile.mkdtemp(dir=folder))
    self._child, self._polled = 0, 0.0
    self.shared = shared_memory.Shared.new()
    self.shared.begin, self.shared.end = code.span.start, code.span.stop
    self.blocks: set[int] = set()
    self.guarded = False

  def run(
    self, function: Callable[..., _T], *arguments: Any, seconds: float = 0
  ) -> _T:
    """Returns function(*arguments), or raises DiedError."""
    if not self._child:
      self._start()
    self.shared.clear()
    self._log = b""
    with contextlib.suppress(ConnectionError):  # _receive reports why.
      self._pipe.send((function, arguments))
    try:
      result: _T = self._receive(seconds or self._request.timeout)
    finally:
      self.blocks.update(self.shared.entered())
    return result

  def stop(self) -> None:
    """Ends the child and all that it started. The next call starts another."""
    if self._child:
      for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError):
          kill(self._child, signal.SIGKILL)
      os.waitpid(self._child, 0)
      self._child = 0
      self._pipe.close()
      os.close(self._output)
      shutil.rmtree(self._folder, ignore_errors=True)

  def _start(self) -> None:
    self._folder.mkdir(exist_ok=True)
    self._pipe, theirs = multiprocessing.Pipe()
    self._output, output = os.pipe()
    self._log, self._max_memory, parent = b"", 2**63, os.getpid()
    self.shared.clear()
    self._child = os.fork()
    if not self._child:
      try:
        processes.end_with(parent)
        self._pipe.close()
        server.serve(self._request, theirs, output, self._folder, self.shared)
      finally:
        os._exit(1)
    theirs.close()
    os.close(output)
    os.set_blocking(self._output, False)
    try:
      self.guarded = self._receive(_START_SECONDS)
    except DiedError as error:
      raise OpLibraryError(f"The checker cannot start. {error}") from None
    self._max_memory = self._memory() + self._request.memory_mb * 10**6

  def _memory(self) -> int:
    pages = pathlib.Path(f"/proc/{self._child}/statm").read_bytes().split()[1]
    return int(pages) * resource.getpagesize()

  def _disk(self) -> int:
    with contextlib.suppress(OSError):  # The op may be deleting files.
      return sum(x.lstat().st_blocks * 512 for x in self._folder.rglob("*"))
    return 0

  def _status(self) -> int | None:
    """Returns how the child ended, if it has, and leaves it to be waited for."""
    flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
    if not (end := os.waitid(os.P_PID, self._child, flags)):
      return None
    return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status

  def _read_log(self) -> None:
    with contextlib.suppress(BlockingIOError):
      self._log = (self._log + os.read(self._output, 1 << 20))[-_LOG_BYTES:]

  def _receive(self, seconds: float) -> Any:
    deadline, limit = time.monotonic() + seconds, None
    while not limit:
      ready = connection.wait([self._pipe, self._output], _POLL_SECONDS)
      if self._output in ready:
        self._read_log()
      if self._pipe in ready:
        try:
          succeeded, value, is_exhausted = self._pipe.recv()
        except (EOFError, ConnectionError):
          break
        if is_exhausted or (
          self._is_time_to_poll() and self._disk() > server.DISK / 4
        ):
          self.stop()
        if not succeeded:
          raise OpLibraryError(value)
        return value
      if not self._is_time_to_poll():
        continue
      if self._status() is not None:  # A process of its own may hold the pipe.
        break
      if time.monotonic() > deadline:
        limit = "hang", f"It was still running after {seconds:g} s."
      elif self._memory() > self._max_memory:
        limit = "memory", "It takes more than --memory-mb allows."
      elif self._disk() > server.DISK:
        limit = (
          "memory",
          f"It writes more than {server.DISK // 10**6} MB of files.",
        )
    raise self._death(limit)

  def _is_time_to_poll(self) -> bool:
    if is_time := time.monotonic() - self._polled >= _POLL_SECONDS:
      self._polled = time.monotonic()
    return is_time

  def _death(self, limit: tuple[str, str] | None) -> DiedError:
    if limit:
      os.kill(self._child, signal.SIGUSR2)  # It notes where it is, and ends.
    deadline = time.monotonic() + 1
    while (status := self._status()) is None and time.monotonic() < deadline:
      self._read_log()
      time.sleep(0.002)
    self._read_log()
    self.stop()
    status = -signal.SIGKILL if status is None else status
    return DiedError(
      crashes.explain(status, limit, self._log, self.shared, self._code)
    )
