"""Makes the one file that ONNX Runtime needs from a portable library, with no compiler.

The file is the adapter, the library, the library's size and a mark.
tf_ops/portable/onnxruntime/appended.h reads it.
"""

import struct

from . import cached_files

_TRAILER, _MARK = struct.Struct("<q8s"), b"OPKITOPS"


def joined(adapter: bytes, library: bytes) -> bytes:
  """Returns the file's bytes."""
  return adapter + library + _TRAILER.pack(len(library), _MARK)


def library_in(data: bytes) -> bytes:
  """Undoes `joined`. It returns no bytes for any other file."""
  if len(data) < _TRAILER.size or not data.endswith(_MARK):
    return b""
  size, _ = _TRAILER.unpack(data[-_TRAILER.size :])
  return data[-_TRAILER.size - size : -_TRAILER.size]


def cached(data: bytes, name: str) -> str:
  """Returns the path of such a file for a library's name, in the user's cache."""
  return cached_files.with_bytes(data, f"{name}_onnxruntime.so")
