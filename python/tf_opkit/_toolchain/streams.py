"""What a CUDA build adds, so that the default stream is in order with an op's."""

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
# A classic library also gets this, which needs the reverse.
FOR_TENSORFLOW = f"{_FOLDER}/tensorflow_streams.cc"

# How the functions start whose calls other_binaries.cc fences.
NVIDIA_LIBRARIES = (
  "cublas",
  "cudnn",
  "cufft",
  "curand",
  "cusolver",
  "cusparse",
)

# For each macro there, what CUDA adds to the name of its per-thread twin.
_SUFFIXES = {
  "WITH_STREAM": "_ptsz",
  "QUERY": "_ptsz",
  "NO_STREAM": "_ptds",
  "MEMSET": "_ptds",
}


def functions() -> list[str]:
  """Returns the functions of CUDA's runtime that `SOURCES` stand before."""
  found = re.findall(r"(?m)^([A-Z_]+)\((\w+), \d", _text.read(_WRAPPERS))
  twins = [name + _SUFFIXES[x] for x, name in found if x in _SUFFIXES]
  return [*(name for _, name in found), *twins]


def link_flag() -> str:
  """Returns the flag that goes with the objects of `SOURCES`."""
  return ",".join(["-Wl", *(f"--wrap={name}" for name in functions())])
