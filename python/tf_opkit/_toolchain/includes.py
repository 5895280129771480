"""What a source includes, and which folders must come first for that."""

import os
import re
from collections.abc import Iterator, Sequence

from tf_opkit import _text

# Only TensorFlow's own copy of these fits its binaries.
_BUNDLED = ("absl/base", "google/protobuf")
_INCLUDES_TENSORFLOW = re.compile(r'#\s*include\s*["<]tensorflow/')
_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]([^">\n\0]+)')
_DECLARES_GPU = re.compile(r"\.\s*(OnGpu|GpuKernels)\s*\(")
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")


def _followed(
  sources: Sequence[str], folders: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
  """Yields each source and header, with what it includes under any #if.

  It follows the headers that lie beside a file or in one of `folders`.
  """
  files, seen = list(sources), set(map(os.path.realpath, sources))
  for file in files:
    yield file, (names := _INCLUDE.findall(_text.read(file)))
    for name in names:
      for folder in (os.path.dirname(file), *folders):
        path = os.path.join(folder, name)
        if (
          os.path.isfile(path) and (real := os.path.realpath(path)) not in seen
        ):
          seen.add(real)
          files.append(path)


def reached(sources: Sequence[str], folders: Sequence[str]) -> list[str]:
  """Returns the sources, and the headers that they may include."""
  return [file for file, _ in _followed(sources, folders)]


def are_portable(sources: Sequence[str], folders: Sequence[str]) -> bool:
  """Whether sources include opkit/op.h, and nothing of TensorFlow's."""
  found = False
  for _, names in _followed(sources, folders):
    if any(x.startswith(("tensorflow/", "tf_ops/common/")) for x in names):
      return False
    found |= "opkit/op.h" in names
  return found


def with_gpu_kernels(
  sources: Sequence[str], folders: Sequence[str]
) -> list[str]:
  """Returns the sources of portable ops that declare a kernel for a GPU."""
  return [
    source
    for source in sources
    if any(
      _DECLARES_GPU.search(_COMMENT.sub("", _text.read(file)))
      for file in reached([source], folders)
    )
  ]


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


def tensorflows_first(
  command: Sequence[str], source: str, own: Sequence[str]
) -> list[str]:
  """Moves the folders that would hide TensorFlow's copies behind `own`.

  A source that does not include TensorFlow may want its own copies, and keeps them.
  """
  rivals = holding(command, own)
  if not rivals or not _INCLUDES_TENSORFLOW.search(_text.read(source)):
    return list(command)
  return [
    *(w for words, f in _flags(command) if f not in rivals for w in words),
    *(word for folder in rivals for word in ("-isystem", folder)),
  ]
