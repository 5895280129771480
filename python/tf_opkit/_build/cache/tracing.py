"""Runs tools, and learns from tracer.c every path that their output depends on.

A compiler's own list of headers is not enough. It omits failed lookups, response files,
files that `.incbin` reads, and the tools themselves.
"""

import contextlib
import os
import pathlib
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence

from tf_opkit import _text
from tf_opkit._build.cache import dependencies
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._toolchain import commands

SOURCE = pathlib.Path(__file__).with_name("tracer.c")
FLAGS = ("-xc", "-shared", "-fPIC", "-O1", "-w", "-Wl,--as-needed")

_NO_FILE = re.compile(
  r"/dev/(null|tty|u?random|zero)$|/sys/|/proc(?!/\w+/(cwd|root)/)(/|$)"
)


class Tools:
  """The tools that one build runs. Thread-safe.

  Attributes:
    stopped: Set once the build is interrupted.
    folder: Where they run, or "" for the current folder.
  """

  def __init__(self, stopped: threading.Event, folder: str) -> None:
    self.stopped, self.folder = stopped, folder
    self._running: set[subprocess.Popen[bytes]] = set()

  def stop(self) -> None:
    """Kills the tools that are running, and lets no other start."""
    self.stopped.set()
    for process in list(self._running):
      process.kill()

  def run(self, command: Sequence[str], **env: str) -> commands.Result:
    """Like `commands.run`. `env` adds environment variables."""
    # Use a file, since a fork of this process might keep a pipe's write end open.
    with tempfile.TemporaryFile() as output:
      try:
        process = subprocess.Popen(
          command,
          stdin=subprocess.DEVNULL,
          stdout=output,
          stderr=output,
          cwd=self.folder or None,
          env={**os.environ, "LANGUAGE": "en", **env},  # For messages.py.
        )
      except OSError as error:
        raise commands.cannot_run(command[0], error) from None
      self._running.add(process)
      try:
        if not self.stopped.is_set():
          process.wait()
      finally:
        process.kill()
        process.wait()
        self._running.remove(process)
      if self.stopped.is_set():
        raise KeyboardInterrupt
      output.seek(0)
      return commands.Result(process.returncode, _text.decode(output.read()))


class Trace:
  """Runs commands under the tracer, and reports what they depended on."""

  def __init__(self, tools: Tools, tracer: str, folder: str) -> None:
    self._tools, self._folder = tools, folder
    self._log = pathlib.Path(folder, "log")
    self._log.touch()
    self._started = time.time_ns()
    # A sanitizer's runtime, as under `opkit debug`, would slow the compiler.
    preloaded = re.sub(
      r"[^\s:]*\b(lib)?asan[.-][^\s:]*", "", os.environ.get("LD_PRELOAD", "")
    )
    self._env = {
      "CCACHE_DISABLE": "1",  # A ccache hit would hide the headers from us.
      "LD_PRELOAD": f"{preloaded} {tracer}".strip(),
      "OPKIT_TRACE": str(self._log),
      "TMPDIR": folder,
    }

  def run(self, command: Sequence[str]) -> commands.Result:
    """Like `commands.run`, under the tracer."""
    return self._tools.run(command, **self._env)

  def depends_on(
    self,
    observer: dependencies.Observer,
    ours: re.Pattern[str],
    must_read: str = "",
  ) -> Dependencies:
    """Returns what the commands depended on.

    Args:
      observer: Looks at the files.
      ours: Matches the paths that the build itself created, which are ignored.
      must_read: A file that the commands certainly read. If the trace lacks it, the
        trace is incomplete, as happens with a statically linked compiler.
    """
    whole = self._log.exists()
    fields = os.fsdecode(self._log.read_bytes() if whole else b"").split("\0")
    here, seen = None if self._tools.folder else os.getcwd(), set()
    for kind, was, folder, path in zip(*[iter(fields)] * 4, strict=False):
      seen.add(
        (kind, path if folder == here else os.path.join(folder, path), was)
      )
    if must_read:
      whole = any(x[:2] == (dependencies.READ, must_read) for x in seen)
    found = [
      self._dependency(observer, kind, path, was)
      for kind, path, was in seen
      if not (
        path.startswith(self._folder)
        or ours.match(path)
        or _NO_FILE.match(path)
      )
    ]
    return dependencies.merge(
      [{} if whole else dependencies.ALWAYS_STALE, *found]
    )

  def _dependency(
    self, observer: dependencies.Observer, kind: str, path: str, was: str
  ) -> Dependencies:
    """Returns the dependency on a path, or ALWAYS_STALE if it has since changed."""
    if not was:
      # One absent folder stands for the hundreds of paths that were tried in it.
      while (above := os.path.dirname(path)) and not os.path.exists(above):
        path = above
      return {dependencies.SEEN + path: (dependencies.ABSENT, "")}
    state = observer.observe(kind + path)
    try:
      status = os.stat(path)
    except OSError:
      return dependencies.ALWAYS_STALE
    if kind == dependencies.READ:
      slack = 0 if status.st_ctime_ns % 10**9 else dependencies.tick(status)
      same = dependencies.stamp(status) == was and not (
        self._started - slack <= status.st_ctime_ns <= time.time_ns()
      )
    else:
      same = was.startswith(f"{status.st_ino} ")
    return {kind + path: state} if same else dependencies.ALWAYS_STALE


@contextlib.contextmanager
def trace(tools: Tools, tracer: pathlib.Path) -> Iterator[Trace]:
  """Yields a new Trace. `tracer` is the library that is compiled from `SOURCE`."""
  with tempfile.TemporaryDirectory() as folder, open(tracer, "rb") as file:
    # LD_PRELOAD cannot name a path that has a space or a colon.
    yield Trace(
      tools, f"{os.path.realpath('/proc/self')}/fd/{file.fileno()}", folder
    )
