"""The precompiled header: what it holds, and which sources start from it.

Each of the usual headers gets a twin, in a folder that sources search first. The
twin only includes the real header, but has the precompiled file beside it. GCC
takes that file if the header is a source's first include and no macro defined so
far would change its meaning; otherwise it reads the twin, with the same result.
"""

import re
from collections.abc import Sequence

from tf_opkit import _text
from tf_opkit._toolchain import includes

_USUAL_HEADERS = [
  f"tensorflow/core/framework/{name}.h"
  for name in (
    "common_shape_fns",
    "op",
    "op_kernel",
    "register_types",
    "shape_inference",
  )
]

# The text to precompile, and each twin's by its path. A twin has a link to the
# result beside it, under its own name plus .gch.
SOURCE = "".join(f'#include "{header}"\n' for header in _USUAL_HEADERS)
TWINS = {
  header: f'#pragma GCC system_header\n#include_next "{header}"\n'
  for header in _USUAL_HEADERS
}

_SPACE = r"(?:\s|//[^\n\\]*\n|/\*(?:[^*]|\*(?!/))*\*/)*"
_INCLUDE = rf"{_SPACE}#[ \t]*include[ \t]*"
_USUAL = rf'{_INCLUDE}["<](?:{"|".join(map(re.escape, _USUAL_HEADERS))})[">]'
# The C++ library's headers and absl's define no macro that TensorFlow's read.
_HARMLESS = rf'{_INCLUDE}(?:<[a-z_]+>|"absl/[\w/]+\.h")'
# GCC judges these itself, but this macro is common, and always rules it out.
_MACRO = (
  rf"{_SPACE}#[ \t]*(?!define\s+EIGEN_USE_THREADS)(?:define|if|el|endif).*\n"
)
# Not compiled here, as a cached load imports this module.
_PLAIN = rf"(?:{_HARMLESS})*{_USUAL}"
_PLAIN_OR_AFTER_MACROS = rf"{_PLAIN}|(?:{_MACRO})*{_USUAL}"

# With a copy of these on its path, a source might mean that one.
LIBRARIES = ("Eigen", "absl/base", "google/protobuf", "tensorflow/core")


def _has_cuda(command: Sequence[str]) -> bool:
  """Whether the last flag that names GOOGLE_CUDA makes it 1."""
  named = [x for x in command if re.fullmatch("(-D)?GOOGLE_CUDA(=.*)?", x)]
  return bool(named) and named[-1].endswith("=1")


def _read(source: str) -> str:
  """Returns a source's text, with lines that end where the compiler's do."""
  return re.sub(r"\r\n?", "\n", _text.read(source))


def is_plain(source: str) -> bool:
  """Whether only comments and harmless includes precede one of the usual headers."""
  return bool(re.match(_PLAIN, _read(source)))


def fits(
  command: Sequence[str], source: str, copts: Sequence[str], own: Sequence[str]
) -> bool:
  """Whether GCC may start a source from the precompiled header.

  Args:
    command: What would compile the source without it.
    source: The source's path.
    copts: The user's flags among those of `command`.
    own: TensorFlow's include folders, as `command` spells them.
  """
  # With CUDA, the first lines must see a macro that the precompiled header must not.
  start = _PLAIN if _has_cuda(command) else _PLAIN_OR_AFTER_MACROS
  return (
    not source.endswith(".c")
    # GCC checks macros against a precompiled header, but not every other flag.
    # The plan's own standard overrides the user's.
    and all(flag.startswith(("-D", "-W", "-std=")) for flag in copts)
    and not includes.holding(command, own, LIBRARIES)
    and bool(re.match(start, _read(source)))
  )


def flags(command: Sequence[str], source: str, folder: str) -> list[str]:
  """Returns the flags that start a source that `fits` from the twins in `folder`."""
  found = ["-iquote", folder]
  if is_plain(source):
    found += ["-include", "tensorflow/core/framework/op.h"]
  if _has_cuda(command):
    found += ["-UGOOGLE_CUDA", "-include", "opkit_cuda_after_precompiled.h"]
  return found
