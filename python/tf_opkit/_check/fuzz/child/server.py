"""Sets up a new child process, and answers the executor's requests in it."""

import contextlib
import os
import pathlib
import resource
import signal
from collections.abc import Callable
from multiprocessing import connection
from typing import Any

import tensorflow as tf

from tf_opkit._check.fuzz.child import devices, native
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError

DISK = 200 * 10**6  # The most bytes that an op may write.


def _prepare(request: Request, shared: Any) -> bool:
  devices.choose(request)
  native.watch_kernel("DeepCopy")
  tf.raw_ops.DeepCopy(x=0.0)  # TensorFlow starts its threads.
  native.sees_kernels = native.kernel_has_run()
  limit = request.memory_mb * 10**6
  pages = int(pathlib.Path("/proc/self/statm").read_bytes().split()[5])
  for kind, most in {
    resource.RLIMIT_CORE: 0,
    resource.RLIMIT_DATA: pages * resource.getpagesize() + limit,
    resource.RLIMIT_FSIZE: DISK,
  }.items():
    with contextlib.suppress(ValueError):  # The user's own limit is lower.
      resource.setrlimit(kind, (most, most))
  return native.start(shared, largest=limit // 32)


def serve(
  request: Request,
  pipe: connection.Connection,
  output: int,
  folder: pathlib.Path,
  shared: Any,
) -> None:
  """Runs each function that comes through `pipe`, until that is closed."""
  os.setsid()  # So that what an op starts can be ended with it.
  for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_DFL)
  os.dup2(output, 1)
  os.dup2(output, 2)
  os.chdir(folder)  # An op may take a string for the name of a file to write.
  os.environ["TMPDIR"] = str(folder)
  own = os.getpid()

  def answer(
    function: Callable[..., object], arguments: tuple[Any, ...]
  ) -> None:
    try:
      reply = True, function(*arguments)
    except OpLibraryError as error:
      reply = False, str(error)
    except Exception as error:
      reply = False, f"The checker failed: {error!r}"
    if os.getpid() != own:  # The op has forked.
      os._exit(0)
    pipe.send((*reply, native.is_exhausted() or devices.gpu_is_unusable))

  answer(_prepare, (request, shared))
  with contextlib.suppress(EOFError):
    while True:
      answer(*pipe.recv())
