"""Gives a portable library the private symbols of TensorFlows that came after it."""

import functools
import os

from tf_opkit import _layout

_HEADER = "tf_ops/portable/opkit/private/bindings.h"


@functools.cache
def _table() -> bytes:
  with open(os.path.join(_layout.WORKSPACE, _HEADER), "rb") as file:
    return file.read().partition(b'R"(')[2].partition(b')"')[0]


def offer(library: bytes) -> None:
  """Has a library that is about to load read our table, unless that is its own."""
  if _table() not in library:
    os.environb[b"OPKIT_TENSORFLOW_BINDINGS"] = _table()
