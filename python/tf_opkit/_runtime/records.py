"""Finds the record in a library for any platform. `_binary/record.py` writes it."""

import json
import mmap
import re
from typing import Any

_RECORD = re.compile(rb'\{"format": \d+, "tensorflow": [^\0]*')


def find(path: str) -> dict[str, Any]:
  """Returns the record's fields, or none if the file has no record that can be read."""
  try:
    with (
      open(path, "rb") as file,
      mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
      text = b"".join(_RECORD.findall(data)[-1:])
    return dict(json.JSONDecoder().raw_decode(text.decode("latin-1"))[0])
  except (OSError, ValueError):
    return {}
