"""A process for one framework, which may conflict with TensorFlow. Imports neither."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from typing import Any

from tf_opkit import _layout, _text


class Child:
  """A process that runs a module, which calls `serve`."""

  def __init__(self, module: str, *arguments: str, **env: str) -> None:
    self._log, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
    path = os.pathsep.join([str(_layout.PACKAGE.parent), *sys.path])
    self._process = subprocess.Popen(
      [sys.executable, "-m", module, *arguments],
      stdin=subprocess.PIPE,
      stdout=subprocess.PIPE,
      stderr=self._log,
      env=os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": path, **env},
    )

  @property
  def has_ended(self) -> bool:
    """Whether it can answer no more."""
    return self._process.poll() is not None

  def ask(self, *request: Any) -> Any:
    """Returns the answer, or raises AssertionError with the child's error."""
    process = self._process
    assert process.stdin and process.stdout
    with self._lock:
      try:
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        answer = pickle.load(process.stdout)
      except (EOFError, OSError):
        status = process.wait()
        self._log.seek(0)
        log = _text.decode(self._log.read()[-2000:])
        raise AssertionError(
          f"its process ended with {status}:\n{log}"
        ) from None
      except BaseException:
        self.end()  # Otherwise the next request would get this one's answer.
        raise
    if isinstance(answer, str):
      raise AssertionError(answer)
    return answer

  def end(self) -> None:
    """Kills the process."""
    self._process.kill()
    self._process.wait()

  def close(self) -> None:
    """Kills the process, and closes its files."""
    self.end()
    self._process.communicate()
    self._log.close()


def serve(answer: Callable[..., object]) -> None:
  """Answers each request of the parent. An answer cannot be a string."""
  with os.fdopen(os.dup(1), "wb") as answers:
    os.dup2(2, 1)  # A kernel may print.
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
      request = pickle.load(sys.stdin.buffer)
      try:
        found = answer(*request)
      except Exception as error:
        found = "".join(traceback.format_exception_only(error)).strip()
      pickle.dump(found, answers)
      answers.flush()
