"""The CUDA launchers beside a device-to-device copy."""

import os
import shutil
import subprocess
import sys


def run() -> None:
  """Prints each launcher's share of the copy's bandwidth, if there is a GPU."""
  print("\n### CUDA launchers\n", flush=True)
  if shutil.which("nvcc") and os.path.exists("/dev/nvidiactl"):
    script = os.path.join(
      os.environ["BUILD_WORKSPACE_DIRECTORY"], "tools/cuda_tests.py"
    )
    subprocess.run([sys.executable, script, "launch"], check=True)
  else:
    print("SKIPPED: this needs nvcc and a GPU.")
