"""Loads a library's bytes, which may have been edited, as a library of their own."""

import contextlib
import ctypes
import itertools
import os
import pathlib
import tempfile
from collections.abc import Iterator

from tf_opkit._errors import OpLibraryError
from tf_opkit._load import debugging

_copies = itertools.count(1)


@contextlib.contextmanager
def written(original: str, data: bytes, suffix: str = "") -> Iterator[str]:
  """Yields a path to load the bytes from. The file may be deleted afterwards."""
  name = f"{os.getpid()}-{next(_copies)}-{os.path.basename(original)}{suffix}"
  try:
    with tempfile.TemporaryDirectory() as scratch:
      # A debugger needs the file later.
      file = pathlib.Path(debugging.folder() or scratch, name).resolve()
      file.write_bytes(data)
      yield str(file)
  except OSError as error:
    raise OpLibraryError(
      f"Cannot load a copy of {original}: {error}. Set TMPDIR to a folder that has "
      "room, and lets code run."
    ) from None


def load(original: str, data: bytes, suffix: str = "") -> str:
  """Loads the bytes, and returns the path that they were loaded from."""
  with written(original, data, suffix) as file:
    ctypes.CDLL(file)
  return file
