"""Finds the functions and source lines behind addresses, with binutils."""

import functools
import os
import re
import subprocess
from collections.abc import Sequence

from tf_opkit import _text

Line = tuple[str, int]

_OTHERS_FILE = re.compile(
  r"tensorflow/(include|core|compiler)/|opkit_tensorflow/|tf_ops/common/"
  r"|_check/fuzz/native/|_reload/reloadable|tf_opkit/_toolchain/|-linux/include/"
  r"|opkit_cuda/|cudafe1|/include/crt/|tf_ops/portable/"
  r"|^/usr/(local/)?include/|/include/(c\+\+|absl|google)/|/lib/(gcc|clang)/|^\?\?"
)
_OTHERS_FUNCTION = re.compile(
  r"(\S+ )?(Eigen|absl|opkit|std|tsl|__gnu_cxx)::"
  r"|(.* )?tensorflow::(Tensor(Shape\w*)?|TTypes)\b"
  r"|_|(abort|raise|gsignal|pthread_kill|exit)$"
)


def is_others_file(file: str) -> bool:
  """Whether a source is TensorFlow's, the system's or ours."""
  return bool(_OTHERS_FILE.search(file))


def is_others_function(name: str) -> bool:
  """Whether a `plain` name says nothing of where an op went wrong."""
  return bool(_OTHERS_FUNCTION.match(name))


def tool(*command: str, text: str = "") -> str:
  """Returns what a program prints for `text`, or "" if it is not installed."""
  try:
    said = subprocess.run(
      command,
      input=text.encode(errors="replace"),
      capture_output=True,
      env=os.environ | {"LC_ALL": "C", "DEBUGINFOD_URLS": ""},
      check=False,
    ).stdout
  except OSError:
    return ""
  return _text.decode(said)


def look_up(
  library: str, offsets: Sequence[int]
) -> dict[int, list[tuple[str, Line]]]:
  """Finds each offset's function and line, and those that it is inlined into."""
  found: dict[int, list[tuple[str, Line]]] = {offset: [] for offset in offsets}
  # Twice, as at first it gives an inlined static function its caller's name.
  asked = "".join(f"{offset:#x}\n" * 2 for offset in found)
  said = tool("addr2line", "-afiCe", library, text=asked)
  for offset, *rows in map(str.splitlines, re.split(r"(?m)^0x", said)[2::2]):
    for function, where in zip(rows[::2], rows[1::2], strict=False):
      file, _, number = where.partition(" (discrim")[0].rpartition(":")
      line = int(number) if number.isdigit() else 0
      found[int(offset, 16)].append((function, (file, line)))
  return found


def plain(function: str) -> str:
  """Leaves out a function's parameters, template arguments and result."""
  function = function.replace("(anonymous namespace)::", "")
  while (
    short := re.sub(r"<[^<>]*>|\([^()]*\)| \[[^]]*\]", "", function)
  ) != function:
    function = short
  return function.replace(" const", "").rpartition(" ")[2]


@functools.cache
def shortened(file: str) -> str:
  """Returns a path from the user's folder, or from Bazel's workspace."""
  file = os.path.normpath(file).removeprefix(os.path.join(os.getcwd(), ""))
  return re.sub(r".*/execroot/[^/]+/|^/proc/self/cwd/", "", file)
