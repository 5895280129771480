"""Runs functions in a child process, which is replaced if it crashes or hangs."""

import contextlib
import ctypes
import importlib
import multiprocessing
import os
import pathlib
import re
import resource
import signal
from collections.abc import Callable
from multiprocessing import connection
from typing import Any, TypeVar

import tensorflow as tf

from tf_opkit._check import request
from tf_opkit._check.child import trial
from tf_opkit._toolchain import errors

_T = TypeVar("_T")
_START_SECONDS = 120
_PR_SET_PDEATHSIG = 1


class DiedError(Exception):
  """The child crashed or hung. Its arguments are the check's name and a message."""


class Executor:
  """A child of a process that has imported TensorFlow but run nothing."""

  def __init__(self, what: request.Request, folder: pathlib.Path) -> None:
    self._request, self._folder, self._log = what, folder, folder / "log"
    self._child = 0
    self.guarded = False

  def run(
    self, function: Callable[..., _T], *arguments: Any, seconds: float = 0
  ) -> _T:
    """Returns function(*arguments), or raises DiedError."""
    if not self._child:
      self._start()
    self._pipe.send((function, arguments))
    result: _T = self._receive(seconds or self._request.timeout)
    return result

  def stop(self) -> int:
    """Ends the child, and returns its exit status. The next call starts another."""
    if not self._child:
      return 0
    os.kill(self._child, signal.SIGKILL)
    status, self._child = os.waitpid(self._child, 0)[1], 0
    self._pipe.close()
    return os.waitstatus_to_exitcode(status)

  def _start(self) -> None:
    self._pipe, theirs = multiprocessing.Pipe()
    self._child = os.fork()
    if not self._child:
      try:
        self._serve(theirs)
      finally:
        os._exit(1)
    theirs.close()
    try:
      self.guarded = self._receive(_START_SECONDS)
    except DiedError as error:
      raise errors.OpLibraryError(
        f"The checker cannot start. {error.args[1]}"
      ) from None

  def _receive(self, seconds: float) -> Any:
    if not self._pipe.poll(seconds):
      self.stop()
      raise DiedError("hang", f"It was still running after {seconds:g} s.")
    try:
      succeeded, value = self._pipe.recv()
    except (EOFError, ConnectionError):
      raise self._cause(self.stop()) from None
    if not succeeded:
      raise errors.OpLibraryError(value)
    return value

  def _cause(self, status: int) -> DiedError:
    log = self._log.read_bytes()[-20_000:].decode(errors="replace")
    if stray := re.search("opkit-guard: (.*)", log):
      return DiedError("out-of-bounds", f"It reads or writes {stray[1]}.")
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    said = re.findall(
      r"(?:^F\d{4} .*?\] |: F .*?\] |what\(\): +)(.*)", log, re.MULTILINE
    )
    return DiedError(
      "crash",
      f"It ends the process ({how}). {''.join(said[-1:])[:300]}".strip(),
    )

  def _serve(self, pipe: connection.Connection) -> None:
    self._pipe.close()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    with open(self._log, "wb") as log:
      os.dup2(log.fileno(), 1)
      os.dup2(log.fileno(), 2)

    def answer(
      function: Callable[..., object], arguments: tuple[Any, ...]
    ) -> None:
      try:
        pipe.send((True, function(*arguments)))
      except Exception as error:
        known = isinstance(error, errors.OpLibraryError)
        pipe.send(
          (False, str(error) if known else f"The checker failed: {error!r}")
        )

    answer(self._prepare, ())
    with contextlib.suppress(EOFError):
      while True:
        answer(*pipe.recv())

  def _prepare(self) -> bool:
    for module in self._request.imports:
      try:
        importlib.import_module(module)
      except Exception as error:  # It is the user's code.
        raise errors.OpLibraryError(
          f"Cannot import {module}: {error!r}"
        ) from None
    # An op may take a string for the name of a file to write.
    os.chdir(self._folder)
    tf.raw_ops.DeepCopy(x=0.0)  # TensorFlow starts its threads.
    limit = self._request.memory_mb * 10**6
    pages = int(pathlib.Path("/proc/self/statm").read_bytes().split()[5])
    resource.setrlimit(
      resource.RLIMIT_DATA, (pages * resource.getpagesize() + limit,) * 2
    )
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return trial.start_guard(largest=limit // 32)
