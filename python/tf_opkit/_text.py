"""The one way in which files and tools' output become text. Paths use `os.fsdecode`."""

import os


def decode(data: bytes) -> str:
  """Reads UTF-8, with or without a byte-order mark. It never fails."""
  return data.decode("utf-8-sig", "replace")


def read(path: str | os.PathLike[str]) -> str:
  """Returns a file's text."""
  with open(path, "rb") as file:
    return decode(file.read())
