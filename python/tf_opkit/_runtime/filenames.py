"""The names of the files in an op library's folder in a wheel."""

import os
import re

PORTABLE = "portable.so"  # It fits every TensorFlow.
ADAPTERS = (
  "torch",
  "xla",
)  # Folders of tf_ops/portable, whose binaries go with that.
SOURCES = "sources"  # A folder.
OPTIONS = "sources.json"  # The arguments of `load_sources` that build it.


def adapter(host: str) -> str:
  """Names one of `ADAPTERS`."""
  return f"{host}-adapter.so"


def release(version: str) -> str:
  """Returns "2.19" for "2.19.1", and a prerelease's version as it is."""
  return re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", version)


def binary_name(version: str, root: str) -> str:
  """Names the binary for the TensorFlow whose package is the folder `root`."""
  if version == "portable":
    return PORTABLE
  # conda's has another ABI, as its Abseil is a package of its own.
  include = os.path.join(root, "include")
  conda = os.path.isdir(include) and not os.path.isdir(f"{include}/absl")
  return f"tensorflow-{release(version)}{'-conda' if conda else ''}.so"
