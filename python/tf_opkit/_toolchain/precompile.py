"""Tells whether a source means the same if the precompiled header comes first."""

import pathlib
import re

from tf_opkit._toolchain import target

_SPACE = r"(?:\s|//[^\n\\]*\n|/\*(?:[^*]|\*(?!/))*\*/)*"
_INCLUDE = rf"{_SPACE}#[ \t]*include[ \t]*"
# The C++ library's headers and absl's define no macro that TensorFlow's read.
_HARMLESS = r'(?:<[a-z_]+>|"absl/[\w/]+\.h")'
_USUAL = "|".join(map(re.escape, target.USUAL_HEADERS))
_PLAIN = re.compile(
  rf'(?:{_INCLUDE}{_HARMLESS})*{_INCLUDE}["<](?:{_USUAL})[">]'
)

# With the twins of the usual headers on the quote path, this starts from one.
FLAGS = ("-include", "tensorflow/core/framework/op.h")


def is_plain(source: str) -> bool:
  """Whether only comments and harmless includes precede one of the usual headers."""
  text = pathlib.Path(source).read_text(encoding="utf-8-sig", errors="replace")
  return not source.endswith(".c") and bool(_PLAIN.match(text))
