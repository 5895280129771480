"""The sources and flags that order CUDA's default stream with an op's stream."""

import re

from tf_opkit import _layout, _text

_FOLDER = _layout.real_folder("tf_ops/streams/op_streams.h")
_WRAPPERS = f"{_FOLDER}/default_stream.cc"
# These need CUDA's headers, and none of TensorFlow's.
SOURCES = (
  _WRAPPERS,
  f"{_FOLDER}/op_streams.cc",
  f"{_FOLDER}/other_binaries.cc",
)
# A classic library also gets this, which needs TensorFlow's headers and not CUDA's.
FOR_TENSORFLOW = f"{_FOLDER}/tensorflow_streams.cc"

# The prefixes of the functions whose calls other_binaries.cc fences.
NVIDIA_LIBRARIES = (
  "cublas",
  "cudnn",
  "cufft",
  "curand",
  "cusolver",
  "cusparse",
)

# For each macro in default_stream.cc, CUDA's suffix for the per-thread variant.
_SUFFIXES = {
  "WITH_STREAM": "_ptsz",
  "QUERY": "_ptsz",
  "NO_STREAM": "_ptds",
  "MEMSET": "_ptds",
}


def functions() -> list[str]:
  """Returns the CUDA runtime functions that `SOURCES` wrap."""
  found = re.findall(r"(?m)^([A-Z_]+)\((\w+), \d", _text.read(_WRAPPERS))
  per_thread = [name + _SUFFIXES[x] for x, name in found if x in _SUFFIXES]
  return [*(name for _, name in found), *per_thread]


def link_flag() -> str:
  """Returns the flag that goes with the objects of `SOURCES`."""
  return ",".join(["-Wl", *(f"--wrap={name}" for name in functions())])
