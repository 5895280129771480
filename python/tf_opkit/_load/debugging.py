"""What a process does under `opkit debug`. Elsewhere it does nothing."""

import ctypes
import dataclasses
import faulthandler
import functools
import os
import signal
from typing import TYPE_CHECKING

from tf_opkit import _forks

if TYPE_CHECKING:
  from tf_opkit._toolchain.options import BuildOptions

# `opkit debug` gives this variable a folder, with these files.
VARIABLE = "OPKIT_DEBUG"
HANDLER, CRASHES = "crash.so", "crashes"
SANITIZED, SIMULATED = "sanitized", "simulated"


def folder() -> str:
  """Returns the folder of `opkit debug`, or "" outside it."""
  given = os.environ.get(VARIABLE, "")
  return given if given and os.path.exists(f"{given}/{HANDLER}") else ""


@functools.cache
def _report() -> int:
  file = os.open(f"{folder()}/{CRASHES}", os.O_WRONLY | os.O_APPEND)
  faulthandler.register(signal.SIGRTMAX - 1, file)
  return file


def start() -> None:
  """Installs the crash handler, over any that pytest or absl has installed since."""
  if folder():
    handler = ctypes.CDLL(f"{folder()}/{HANDLER}")
    handler.opkit_watch(_report(), signal.SIGRTMAX - 1)


def for_debugging(options: "BuildOptions") -> "BuildOptions":
  """Returns options with line numbers and, if they were asked for, sanitizers."""
  if not folder():
    return options
  with (
    _forks.held_off
  ):  # Every load imports this file, and needs none of these.
    from tf_opkit._toolchain import compiler, flags, sanitizers

  options = dataclasses.replace(
    options, copts=(*flags.DEBUGGING, *options.copts)
  )
  if os.path.exists(f"{folder()}/{SANITIZED}"):
    return sanitizers.added(options, compiler.find(), "address,undefined")
  return options
