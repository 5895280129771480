"""Runs Python so that a kernel's fault shows its source line."""

import os
import pathlib
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from tf_opkit import _layout
from tf_opkit._debug import stacks
from tf_opkit._load import debugging
from tf_opkit._toolchain import compiler, sanitizers

# `python -c` puts the current directory on sys.path, and a script must not have it.
_START = (
  "import sys; sys.path[:] = filter(None, sys.path); "
  "sys.path.append(sys.argv.pop(1)); "
  "from tf_opkit._debug import child; child.main()"
)


def run(arguments: Sequence[str], asan: bool, simulate_gpu: bool) -> int:
  """Returns the exit status of `python ARGUMENTS`, as a shell would give it."""
  host = compiler.find()
  with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name)
    source = pathlib.Path(__file__).with_name("crash.c")
    host.compile_c([source], folder / debugging.HANDLER, ["-shared", "-ldl"])
    (folder / debugging.CRASHES).touch()
    env = os.environ | {debugging.VARIABLE: name}
    if simulate_gpu:
      (folder / debugging.SIMULATED).touch()
    if asan:
      (folder / debugging.SANITIZED).touch()
      log = f':log_path="{folder}/asan"'
      preloaded = [*sanitizers.runtimes(host), env.get("LD_PRELOAD", "")]
      env |= {
        "LD_PRELOAD": " ".join(preloaded).strip(),
        "ASAN_OPTIONS": sanitizers.SETTINGS["ASAN_OPTIONS"] + log,
        "UBSAN_OPTIONS": "abort_on_error=1:symbolize=0" + log,
        "TF_ENABLE_ONEDNN_OPTS": "0",  # Its allocator would hide tensors' bounds.
      }
    command = [sys.executable, "-c", _START, str(_layout.PACKAGE.parent)]
    with subprocess.Popen([*command, *arguments], env=env) as child:
      signal.signal(signal.SIGINT, signal.SIG_IGN)  # The child gets it too.
      signal.signal(signal.SIGTERM, lambda *_: child.terminate())
      status = child.wait()
    sys.stderr.write(stacks.describe(folder))
  return 128 - status if status < 0 else status
