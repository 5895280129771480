"""The precompiled header: what it holds, and which sources start from it.

Each of the usual headers gets a shim of the same name, in a folder that is searched
first. The shim only includes the real header, but has the precompiled file beside it.
GCC uses that file if the header is a source's first include and no macro defined so far
would change its meaning. Otherwise GCC reads the shim, with the same result.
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

# The text to precompile, and the text of each shim by its path. Beside each shim is a
# symlink to the precompiled file, with the shim's name plus .gch.
SOURCE = "".join(f'#include "{header}"\n' for header in _USUAL_HEADERS)
SHIMS = {
  header: f'#pragma GCC system_header\n#include_next "{header}"\n'
  for header in _USUAL_HEADERS
}

_SPACE = r"(?:\s|//[^\n\\]*\n|/\*(?:[^*]|\*(?!/))*\*/)*"
_INCLUDE = rf"{_SPACE}#[ \t]*include[ \t]*"
_USUAL = rf'{_INCLUDE}["<](?:{"|".join(map(re.escape, _USUAL_HEADERS))})[">]'
# The standard library's and absl's headers define no macro that TensorFlow's headers
# test.
_HARMLESS = rf'{_INCLUDE}(?:<[a-z_]+>|"absl/[\w/]+\.h")'
# GCC checks macros itself, but EIGEN_USE_THREADS is common, and always rules out the
# precompiled header.
_MACRO = (
  rf"{_SPACE}#[ \t]*(?!define\s+EIGEN_USE_THREADS)(?:define|if|el|endif).*\n"
)
# These patterns are not compiled here, as loading a cached library imports this module.
_PLAIN = rf"(?:{_HARMLESS})*{_USUAL}"
_PLAIN_OR_AFTER_MACROS = rf"{_PLAIN}|(?:{_MACRO})*{_USUAL}"

# If the include path has another copy of one of these, a source may need that copy.
LIBRARIES = ("Eigen", "absl/base", "google/protobuf", "tensorflow/core")


def _has_cuda(command: Sequence[str]) -> bool:
  """Whether the last flag that names GOOGLE_CUDA makes it 1."""
  named = [x for x in command if re.fullmatch("(-D)?GOOGLE_CUDA(=.*)?", x)]
  return bool(named) and named[-1].endswith("=1")


def _read(source: str) -> str:
  """Returns a source's text, with line endings normalized as by the compiler."""
  return re.sub(r"\r\n?", "\n", _text.read(source))


def is_plain(source: str) -> bool:
  """Whether only comments and harmless includes precede one of the usual headers."""
  return bool(re.match(_PLAIN, _read(source)))


def fits(
  command: Sequence[str],
  source: str,
  copts: Sequence[str],
  tensorflow_dirs: Sequence[str],
) -> bool:
  """Whether GCC may start a source from the precompiled header.

  Args:
    command: The command that would compile the source without that header.
    source: The source's path.
    copts: The flags in `command` that came from the user.
    tensorflow_dirs: TensorFlow's include folders, as `command` spells them.
  """
  # With CUDA, a source's #if lines must see GOOGLE_CUDA, which the precompiled header
  # is built without.
  start = _PLAIN if _has_cuda(command) else _PLAIN_OR_AFTER_MACROS
  return (
    not source.endswith(".c")
    # GCC checks macros against a precompiled header, but not every other flag.
    # The plan's own standard overrides the user's.
    and all(flag.startswith(("-D", "-W", "-std=")) for flag in copts)
    and not includes.folders_containing(command, tensorflow_dirs, LIBRARIES)
    and bool(re.match(start, _read(source)))
  )


def flags(command: Sequence[str], source: str, folder: str) -> list[str]:
  """Returns the flags that use the shims in `folder`, for a source that `fits`."""
  found = ["-iquote", folder]
  if is_plain(source):
    found += ["-include", "tensorflow/core/framework/op.h"]
  if _has_cuda(command):
    found += ["-UGOOGLE_CUDA", "-include", "opkit_cuda_after_precompiled.h"]
  return found
