"""Loads a library in a child process, since a bad load cannot be undone."""

import contextlib
import dataclasses
import json
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

from tf_opkit import _text
from tf_opkit._binary import dynamic_linker, elf
from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._toolchain import target

_SECONDS = 120
_MOST_LINES_SHOWN = 5
_CHILD = pathlib.Path(__file__).with_name("probe_child.py")


@dataclasses.dataclass(frozen=True)
class ProcessState:
  """The process that a library is meant for.

  Attributes:
    dependencies: The files that it has already, of those that the library needs.
    others: All the files in it that may have registered something, in order.
    has_run: Whether TensorFlow has run an op there.
  """

  dependencies: Sequence[str] = ()
  others: Sequence[str] = ()
  has_run: bool = False


@dataclasses.dataclass(frozen=True)
class Findings:
  """What loading a library does.

  Attributes:
    files: The contents of each dependency that registers something, in an order
      in which they can be loaded, and last those of the library.
    fatal: How it ends the process, at the load or at the next op, or "".
    self_contained: See `record.Record`. It is tested only if no `ProcessState`
      is given.
    shared_statics: See `statics.meant_to_be_shared`.
    mistakes: See `mistakes.find`. The same condition applies.
    described: For a portable library, `table.summary`.
  """

  files: dict[str, contents.Contents]
  fatal: str
  self_contained: bool
  shared_statics: Sequence[str]
  mistakes: Sequence[str]
  described: dict[str, list[str]]


def _ending(status: int, output: str) -> str:
  """Describes how a process ended, with its last lines of output but no stack trace."""
  how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
  lines = [
    line[:400]
    for line in output.splitlines()
    if not line.lstrip().startswith(("@", "***", "WARNING: All log"))
  ]
  return "\n  ".join(
    [f"({how}):" if lines else f"({how}).", *lines[-_MOST_LINES_SHOWN:]]
  )


class Probe:
  """A child that loads TensorFlow at once, and later one library.

  Attributes:
    tensorflow: The TensorFlow that it loads.
  """

  def __init__(self, tensorflow: target.Target) -> None:
    self.tensorflow = tensorflow
    self._start({})

  def _start(self, env: dict[str, str]) -> None:
    self._folder = tempfile.TemporaryDirectory()
    self._log = pathlib.Path(self._folder.name, "log")
    with open(self._log, "wb") as log:
      self._child = subprocess.Popen(
        [
          sys.executable,
          "-ISB" if sys.dont_write_bytecode else "-IS",
          _CHILD,
          json.dumps(dataclasses.asdict(self.tensorflow)),
        ],
        env={
          **os.environ,
          "CUDA_VISIBLE_DEVICES": "-1",
          "OPKIT_PROBE": "1",  # For _toolchain/cuda_guard.h.
          "TF_CPP_MIN_LOG_LEVEL": "2",
          "TF_ENABLE_ONEDNN_OPTS": "0",  # Otherwise it logs that they are on.
          **env,
        },
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,
      )

  def __enter__(self) -> "Probe":
    return self

  def __exit__(self, *_: object) -> None:
    with contextlib.suppress(ProcessLookupError):
      os.killpg(self._child.pid, signal.SIGKILL)
    with self._folder, self._child:
      pass

  def _ask(self, name: str, **request: Any) -> dict[str, Any]:
    reply = pathlib.Path(self._folder.name, "reply")
    line = json.dumps({"reply": str(reply), **request}) + "\n"
    assert self._child.stdin
    with contextlib.suppress(BrokenPipeError):
      self._child.stdin.write(line.encode())
    # Popen.wait with a timeout would poll, and be up to 50 ms late.
    alarm = threading.Timer(_SECONDS, self._child.kill)
    alarm.start()
    try:
      status, late = self._child.wait(), alarm.finished.is_set()
    finally:
      alarm.cancel()
    if late:
      raise OpLibraryError(
        f"{name} was still loading after {_SECONDS} s. Look for a static "
        "initializer that blocks."
      )
    if status or not reply.exists():
      raise OpLibraryError(
        f"{name} crashed a trial process that loaded it "
        f"{_ending(status, _text.read(self._log))}\n"
        "It is damaged or built for another TensorFlow, or a static initializer "
        "fails, as when it registers what TensorFlow has. Fix or rebuild it."
      )
    answer: dict[str, Any] = json.loads(reply.read_bytes())
    if "error" in answer:
      raise OpLibraryError(f"{name} {answer['error']}")
    return answer

  def examine(
    self, path: str, name: str = "", process: ProcessState | None = None
  ) -> Findings:
    """Finds out what loading a library does. A probe can do so once.

    Args:
      path: The library's absolute path.
      name: What errors call the library, if not `path`.
      process: The process to imitate, if not one that has only TensorFlow.

    Raises:
      OpLibraryError: It does not load, or it crashes or hangs by itself.
    """
    name = name or path
    needed = dynamic_linker.dependencies(elf.Elf(path))
    if runtimes := dynamic_linker.sanitizers(needed):
      self.__exit__()
      self._start(
        {
          "LD_PRELOAD": " ".join(
            file or soname for soname, file in runtimes.items()
          ),
          "ASAN_OPTIONS": "detect_leaks=0:detect_odr_violation=0"
          ":alloc_dealloc_mismatch=0:new_delete_type_mismatch=0",
        }
      )
    answer = self._ask(
      name,
      path=path,
      needed=needed,
      process=process and dataclasses.asdict(process),
    )
    files = {
      file: contents.Contents.from_json(found)
      for file, found in answer["files"].items()
    }
    if repeated := files[path].repeated_kernel():
      raise OpLibraryError(
        f"{name} registers the {repeated} twice, so TensorFlow could use "
        "neither. Remove one, or give it another Priority()."
      )
    status, output = answer["trial"]
    return Findings(
      files,
      fatal=_ending(status, output) if status and process else "",
      self_contained=not (status or process),
      shared_statics=answer["shared_statics"],
      mistakes=answer["mistakes"],
      described=answer.get("described", {}),
    )
