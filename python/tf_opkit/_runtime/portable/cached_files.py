"""Writes the files that a loader makes from a library."""

import hashlib
import os
import pathlib
import tempfile


def write(data: bytes, file: pathlib.Path) -> str:
  """Writes a file atomically, unless it has those bytes, and returns its path."""
  if not (file.exists() and file.read_bytes() == data):
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
      (whole := pathlib.Path(scratch, file.name)).write_bytes(data)
      os.replace(whole, file)
  return str(file)


def with_bytes(data: bytes, name: str) -> str:
  """Returns the path of a file with those bytes, in the user's cache if it can be."""
  # As in _toolchain/folders.py, of which a wheel has no copy.
  cache = os.environ.get("OPKIT_CACHE") or os.path.join(
    os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tf-opkit"
  )
  folder = pathlib.Path(os.path.expanduser(cache), "libraries").absolute()
  try:
    return write(data, folder / hashlib.sha256(data).hexdigest()[:16] / name)
  except OSError:  # A server's user may have no home.
    return write(data, pathlib.Path(tempfile.mkdtemp(prefix="opkit-"), name))
