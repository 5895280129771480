"""Runs a step of tf_opkit/_drivers/bazel: `python steps.py STEP JSON [ARGUMENT...]`."""

import importlib
import json
import os
import sys

# Import this workspace's tf_opkit, not an installed copy.
sys.path.insert(0, os.path.abspath(f"{__file__}/../../../python"))

import tf_opkit

if __name__ == "__main__":
  step = importlib.import_module(f"tf_opkit._drivers.bazel.{sys.argv[1]}")
  try:
    step.main(json.loads(sys.argv[2]), *sys.argv[3:])
  except tf_opkit.OpLibraryError as error:
    sys.exit(str(error))
