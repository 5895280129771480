"""The process that `opkit debug` starts."""

import os
import runpy
import sys

from tf_opkit._errors import OpLibraryError
from tf_opkit._load import debugging
from tf_opkit._toolchain import target


def main() -> None:
  """Runs the script or module that the arguments name, as `python` would."""
  if os.path.exists(f"{debugging.folder()}/{debugging.SIMULATED}"):
    try:
      target.import_tensorflow()
      from tf_opkit._simulator import startup

      startup.simulate_gpu()
    except OpLibraryError as error:
      sys.exit(f"Error: {error}")
  debugging.start()
  del sys.argv[0]
  if sys.argv[0] == "-m":
    del sys.argv[0]
    sys.path.insert(0, os.getcwd())
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
  else:
    sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
    runpy.run_path(sys.argv[0], run_name="__main__")
