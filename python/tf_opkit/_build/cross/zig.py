"""Gets and runs zig, whose C++ compiler has the headers of every platform."""

import contextlib
import importlib.metadata
import os
import pathlib
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence

from tf_opkit._build import downloads
from tf_opkit._build.cache import store, tracing
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import commands, compiler, folders, messages
from tf_opkit._toolchain.cross.plan import CrossPlan
from tf_opkit._toolchain.platforms import Platform

VERSION = "0.17.1"
REQUIREMENT = f"ziglang=={VERSION}"

_PROGRAM = "ziglang/zig"
_SECONDS_BETWEEN_REPORTS = 15


def _folder() -> pathlib.Path:
  folder = folders.cache() / f"zig-{VERSION}"
  store.make_private(folder)
  return folder


def _installed() -> str:
  with contextlib.suppress(importlib.metadata.PackageNotFoundError):
    if (found := importlib.metadata.distribution("ziglang")).version == VERSION:
      return str(found.locate_file(_PROGRAM))
  return ""


def _downloaded() -> str:
  folder = _folder()
  if not (program := folder / _PROGRAM).exists():
    print(f"tf_opkit: downloading {REQUIREMENT}, once...", file=sys.stderr)
    with (
      downloads.wheel(
        REQUIREMENT,
        folder,
        tags=downloads.manylinux_tags(os.uname().machine),
        pythons=[sysconfig.get_python_version()],
        advice=f"install {REQUIREMENT} yourself",
      ) as wheel,
      tempfile.TemporaryDirectory(dir=folder) as scratch,
    ):
      if _PROGRAM not in wheel.namelist():
        raise downloads.damaged(REQUIREMENT)
      wheel.extractall(scratch)
      pathlib.Path(scratch, _PROGRAM).chmod(0o755)
      try:
        pathlib.Path(scratch, _PROGRAM).parent.rename(program.parent)
      except OSError:
        if not program.exists():  # Otherwise another build was quicker.
          raise
  return str(program)


_obtaining = threading.Lock()


def for_platform(platform: Platform) -> compiler.Compiler:
  """Returns the compiler. It is downloaded unless this Python or the cache has it."""
  with _obtaining:
    program = _installed() or _downloaded()
  command = [program, "c++", "-target", platform.triple]
  return compiler.Compiler(command, f"clang of zig {VERSION}")


def _runtimes() -> pathlib.Path:
  return pathlib.Path(
    os.environ.get("ZIG_GLOBAL_CACHE_DIR") or _folder() / "runtimes"
  ).absolute()


def run(tools: tracing.Tools, command: Sequence[str]) -> str:
  """Returns what a command prints, or raises BuildError."""
  # zig's own cache of objects would miss a header that newly hides another.
  with tempfile.TemporaryDirectory() as scratch:
    result: commands.Result = tools.run(
      command,
      ZIG_GLOBAL_CACHE_DIR=str(_runtimes()),
      ZIG_LOCAL_CACHE_DIR=scratch,
    )
  if result.returncode:
    raise BuildError(messages.of_failure(result.stdout, command, []))
  return result.stdout


@contextlib.contextmanager
def _reporting(text: str) -> Iterator[None]:
  start, done = time.monotonic(), threading.Event()

  def report() -> None:
    while not done.wait(_SECONDS_BETWEEN_REPORTS):
      seconds = time.monotonic() - start
      sys.stderr.write(f"tf_opkit: still {text}, after {seconds:.0f} s...\n")

  sys.stderr.write(f"tf_opkit: {text}, once. That takes a minute or two...\n")
  threading.Thread(target=report, daemon=True).start()
  try:
    yield
  finally:
    done.set()


def build_runtime(tools: tracing.Tools, plan: CrossPlan) -> None:
  """Has zig compile its C and C++ libraries, as its first link silently would."""
  # A copy of zig in another folder compiles them again.
  done = _runtimes() / f"opkit-{store.digest([VERSION, plan.host.command])}"
  if done.exists():
    return
  with (
    _reporting(f"compiling the C++ runtime for {plan.platform.name}"),
    tempfile.TemporaryDirectory() as scratch,
  ):
    (source := pathlib.Path(scratch, "empty.cc")).touch()
    run(tools, plan.link_for_platform([str(source)], f"{scratch}/out"))
  done.touch()
