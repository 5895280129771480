"""Applies the edits of all files, or of none."""

import contextlib
import os
import pathlib
import shutil
import tempfile
from collections.abc import Sequence

from tf_opkit._port.source import Source


def _copy(
  path: pathlib.Path, data: bytes, cleanup: contextlib.ExitStack
) -> pathlib.Path:
  """Returns a file beside `path`, with its owner and mode, that holds `data`."""
  handle, name = tempfile.mkstemp(prefix=".opkit-port-", dir=path.parent)
  cleanup.callback(pathlib.Path(name).unlink, missing_ok=True)
  with open(handle, "wb") as file:
    file.write(data)
  with contextlib.suppress(PermissionError):
    os.chown(name, path.stat().st_uid, path.stat().st_gid)
  shutil.copymode(path, name)
  return pathlib.Path(name)


def write(sources: Sequence[Source]) -> None:
  """Writes all the files. On failure, restores them and raises OSError."""
  with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
    staged = []
    for source in sources:
      path = source.path
      try:
        if source.data is None:
          with open(path, "xb") as file:
            undo.callback(path.unlink)
            file.write(source.ported())
        else:
          old = _copy(path, source.data, cleanup)
          staged.append((source, old, _copy(path, source.ported(), cleanup)))
      except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}") from None
    for source, old, new in staged:
      if source.path.read_bytes() != source.data:
        raise OSError(f"{source.path} was edited during the port")
      new.replace(source.path)
      undo.callback(old.replace, source.path)
    undo.pop_all()
