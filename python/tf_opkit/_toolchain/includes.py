"""The folders that a command searches for headers, and which must come first."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Only TensorFlow's own copy of these fits its binaries.
_BUNDLED = ("absl/base", "google/protobuf")


class Included(NamedTuple):
  """Whether a source includes opkit/op.h, and whether a header of TensorFlow's."""

  op_h: bool
  tensorflow: bool


def _flags(command: Sequence[str]) -> Iterator[tuple[list[str], str]]:
  """Splits a command into flags, each with the folder that it adds, if any."""
  words = iter(command)
  for word in words:
    if not (found := re.fullmatch("-(?:I|isystem|iquote)(.*)", word)):
      yield [word], ""
    elif found[1]:
      yield [word], found[1]
    else:
      yield [word, folder := next(words, "")], folder


def searched(command: Sequence[str]) -> list[str]:
  """Returns the folders that a command adds to the search for headers."""
  folders = [folder for _, folder in _flags(command)]
  folders += os.environ.get("CPATH", "").split(":")
  return list(dict.fromkeys(filter(None, folders)))


def holding(
  command: Sequence[str], own: Sequence[str], parts: Sequence[str] = _BUNDLED
) -> list[str]:
  """Returns the folders that a command searches, less `own`, with one of `parts`."""
  tensorflows = set(map(os.path.realpath, own))
  return [
    folder
    for folder in searched(command)
    if any(os.path.exists(os.path.join(folder, part)) for part in parts)
    and os.path.realpath(folder) not in tensorflows
  ]


def tensorflows_first(command: Sequence[str], own: Sequence[str]) -> list[str]:
  """Moves the folders that would hide TensorFlow's copies behind `own`.

  It is not for a source without TensorFlow's headers, which may want its own copies.
  """
  rivals = holding(command, own)
  return [
    *(w for words, f in _flags(command) if f not in rivals for w in words),
    *(word for folder in rivals for word in ("-isystem", folder)),
  ]
