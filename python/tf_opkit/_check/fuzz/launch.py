"""Starts the checker's own process, isolated from the user's directory and settings."""

import contextlib
import dataclasses
import os
import pathlib
import pickle
import subprocess
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from tf_opkit import _layout
from tf_opkit._check.fuzz import build, formats, gpus, report
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._simulator import build as simulator_build
from tf_opkit._toolchain import sanitizers
from tf_opkit._toolchain.options import BuildOptions

if TYPE_CHECKING:
  from typing_extensions import Unpack

  from tf_opkit._toolchain.keywords import BuildKeywords
_SETTINGS = {
  "TF_CPP_MIN_LOG_LEVEL": "3",
  "TF_ENABLE_ONEDNN_OPTS": "0",  # Its allocator would bypass the guard.
  "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Several processes share it.
}
_UNWANTED = (
  "OPKIT_SIMULATE_GPU",
  "PYTHONDEVMODE",
  "PYTHONFAULTHANDLER",
  "PYTHONINSPECT",
  "PYTHONWARNINGS",
  "TF_CPU_ALLOCATOR_USE_BFC",
  "TF_XLA_FLAGS",
)


def _in_memory(stack: contextlib.ExitStack, data: bytes = b"") -> BinaryIO:
  """Returns an anonymous file, whose path under /proc is safe in LD_PRELOAD."""
  file = stack.enter_context(open(os.memfd_create("opkit"), "w+b"))  # noqa: SIM115
  file.write(data)
  file.seek(0)
  return file


def run(request: Request) -> report.Report:
  """Checks a library, or builds and checks one.

  Raises:
    OpLibraryError: The library, an import, the samples or an op's name is bad.
  """
  request = dataclasses.replace(request, folder=os.getcwd())
  with contextlib.ExitStack() as stack:
    if request.options:
      library, gpu = stack.enter_context(
        build.instrumented(request.options, request.asan)
      )
      request = dataclasses.replace(request, library=str(library), gpu=gpu)
    else:
      request = dataclasses.replace(
        request, gpu=gpus.for_library(request.library)
      )
    if request.gpu == "simulated":
      simulator = stack.enter_context(simulator_build.library())
      request = dataclasses.replace(request, simulator=str(simulator))
    environment = {k: v for k, v in os.environ.items() if k not in _UNWANTED}
    path = [*filter(None, sys.path), str(_layout.PACKAGE.parent)]
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, path))
    runtimes = build.runtimes_of(request.library)
    try:
      guard, unguarded = _in_memory(stack, build.guard(runtimes)), ""
      runtimes.insert(0, f"/proc/self/fd/{guard.fileno()}")
    except BuildError as error:
      guard, unguarded = _in_memory(stack), str(error)
    environment |= _SETTINGS | sanitizers.SETTINGS
    if request.gpu != "real":
      environment["CUDA_VISIBLE_DEVICES"] = "-1"
    environment["LD_PRELOAD"] = " ".join(runtimes)
    channel = _in_memory(stack, pickle.dumps((request, os.getpid(), unguarded)))
    host = stack.enter_context(
      subprocess.Popen(
        [
          sys.executable,
          "-m",
          "tf_opkit._check.fuzz.parent",
          str(channel.fileno()),
        ],
        cwd=pathlib.Path(__file__).with_name(
          "native"
        ),  # No module can be shadowed.
        env=environment,
        pass_fds=[guard.fileno(), channel.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=2,
      )
    )
    try:
      status = host.wait()
    finally:
      host.terminate()  # It then ends all that it started.
      host.wait()
    if status:
      raise OpLibraryError(f"The checker itself ended with status {status}.")
    channel.seek(0)
    found: report.Report | str = pickle.load(channel)
  if isinstance(found, str):
    raise OpLibraryError(found)
  return found


def check_call(
  library: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
  op: str,
  arguments: dict[str, Any],
  *,
  imports: Sequence[str] = (),
  asan: bool = False,
  **options: "Unpack[BuildKeywords]",
) -> None:
  """Runs the checks of `opkit check` on one call, in a guarded child process.

  Each finding comes with such a call, which can serve as a regression test.

  Args:
    library: The op library, or a list of its sources.
    op: The op's name.
    arguments: Its inputs, as NumPy arrays, and its attrs, by name.
    imports: Modules to import first, such as one that registers gradients.
    asan: Whether to build the sources with AddressSanitizer.
    **options: For sources, the options of `load_sources`.

  Raises:
    AssertionError: The call shows an error, or cannot be made. For the op to refuse
      it cleanly is no error.
  """
  request = Request("", [op], imports, only_call=arguments, asan=asan)
  if not isinstance(library, str | os.PathLike):
    request = dataclasses.replace(
      request, options=BuildOptions.parse(library, **options)
    )
  elif options or asan:
    raise TypeError("Build options need a list of sources, not a library.")
  elif library:
    request = dataclasses.replace(request, library=os.path.abspath(library))
  found = run(request)
  if found.errors:
    raise AssertionError("\n".join(map(formats.headline, found.errors)))
  (result,) = found.ops
  if found.verdict() and not (result.accepted or result.refused):
    raise AssertionError(f"{op} did not run: {result.reason}")
  if not found.memory_guarded:
    warnings.warn(f"Skipped: {found.skipped[0]}", stacklevel=2)
