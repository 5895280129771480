"""The process that `opkit debug` starts."""

import os
import runpy
import sys

from tf_opkit._debug import watching
from tf_opkit._simulator import starting
from tf_opkit._toolchain import errors


def main() -> None:
  """Does as `python` would with this process's arguments."""
  if os.path.exists(f"{watching.folder()}/{watching.SIMULATED}"):
    try:
      starting.simulate_gpu()
    except errors.OpLibraryError as error:
      sys.exit(f"Error: {error}")
  watching.start()
  del sys.argv[0]
  if sys.argv[0] == "-m":
    del sys.argv[0]
    sys.path.insert(0, os.getcwd())
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
  else:
    sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
    runpy.run_path(sys.argv[0], run_name="__main__")
