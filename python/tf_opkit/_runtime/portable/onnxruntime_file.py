"""Makes the one file that ONNX Runtime needs from a portable library, with no compiler.

The file is the adapter, the library, the library's size and a mark.
tf_ops/portable/onnxruntime/appended.h reads it.
"""

import hashlib
import os
import pathlib
import struct
import tempfile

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


def write(data: bytes, file: pathlib.Path) -> str:
  """Writes a file atomically, unless it has those bytes, and returns its path."""
  if not (file.exists() and file.read_bytes() == data):
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
      (whole := pathlib.Path(scratch, file.name)).write_bytes(data)
      os.replace(whole, file)
  return str(file)


def cached(data: bytes, name: str) -> str:
  """Returns the path of a file with those bytes, in the user's cache if it can be."""
  # As in _toolchain/folders.py, of which a wheel has no copy.
  cache = os.environ.get("OPKIT_CACHE") or os.path.join(
    os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tf-opkit"
  )
  folder = pathlib.Path(os.path.expanduser(cache), "onnxruntime").absolute()
  digest, file = hashlib.sha256(data).hexdigest()[:16], f"{name}_onnxruntime.so"
  try:
    return write(data, folder / digest / file)
  except OSError:  # A server's user may have no home.
    return write(data, pathlib.Path(tempfile.mkdtemp(prefix="opkit-"), file))
