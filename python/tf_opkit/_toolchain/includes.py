"""The folders that a command searches for headers, and which must come first."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Only TensorFlow's own copies of these libraries match the ABI of its binaries.
_BUNDLED = ("absl/base", "google/protobuf")


class Included(NamedTuple):
  """Whether a source includes opkit/op.h, and whether it includes TensorFlow."""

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


def folders_containing(
  command: Sequence[str],
  tensorflow_dirs: Sequence[str],
  parts: Sequence[str] = _BUNDLED,
) -> list[str]:
  """Returns the include folders, except TensorFlow's, that contain any of `parts`."""
  excluded = set(map(os.path.realpath, tensorflow_dirs))
  return [
    folder
    for folder in searched(command)
    if any(os.path.exists(os.path.join(folder, part)) for part in parts)
    and os.path.realpath(folder) not in excluded
  ]


def tensorflows_first(
  command: Sequence[str], tensorflow_dirs: Sequence[str]
) -> list[str]:
  """Moves folders with their own Abseil or protobuf after TensorFlow's folders.

  Do not use it for a source without TensorFlow's headers, which may need those copies.
  """
  conflicting = folders_containing(command, tensorflow_dirs)
  return [
    *(w for words, f in _flags(command) if f not in conflicting for w in words),
    *(word for folder in conflicting for word in ("-isystem", folder)),
  ]
