"""The names of the files in an op library's directory in a wheel.

An installed tf-opkit reads wheels from earlier releases, so these never change.
"""

import os
import re

from . import system

PORTABLE = f"portable{system.SUFFIX}"  # The one binary for every TensorFlow.
# Directories of tf_ops/portable, whose binaries are shipped with a portable one.
ADAPTERS = ("onnxruntime", "torch", "xla")
# On Windows, the ops with the adapter for ONNX Runtime, in place of that adapter.
FOR_ONNXRUNTIME = f"onnxruntime-ops{system.SUFFIX}"
SOURCES = "sources"  # A directory.
OPTIONS = "sources.json"  # The arguments of `build_library` for the sources.


def adapter(host: str) -> str:
  """Returns the file name for one of `ADAPTERS`."""
  return f"{host}-adapter{system.SUFFIX}"


def release(version: str) -> str:
  """Returns "2.19" for "2.19.1", and a prerelease's version as it is."""
  return re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", version)


def binary_name(version: str, root: str) -> str:
  """Names the binary for the TensorFlow whose package is the folder `root`."""
  if version == "portable":
    return PORTABLE
  # conda's TensorFlow has another ABI, as it uses conda's package of Abseil.
  include = os.path.join(root, "include")
  conda = os.path.isdir(include) and not os.path.isdir(f"{include}/absl")
  return f"tensorflow-{release(version)}{'-conda' if conda else ''}.so"
