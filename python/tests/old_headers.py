"""Makes the headers of third_party/tensorflow/old from the table of old spellings."""

import re
import textwrap

from tf_opkit._toolchain import old_spellings

FOLDER = "third_party/tensorflow/old"

_START = (
  "// Generated from _toolchain/old_spellings.py.\n#pragma GCC system_header\n"
)

_NOTE = f"""\
// An empty section, by which the build knows to name `opkit port`.
#ifdef __CUDA_ARCH__
#define OPKIT_NOTE_OLD_SPELLING
#else
#define OPKIT_NOTE_OLD_SPELLING \\
  __asm__(".pushsection {old_spellings.SECTION},\\"\\"\\n.byte 0\\n.popsection")
#endif
"""

# The library's own header of this name may come later on the include path.
_MOVED = """\
#if __has_include_next(<{old}>)
#include_next <{old}>
#elif !defined({guard})
#define {guard}
#include <opkit_old_spelling.h>
#include <{new}>
OPKIT_NOTE_OLD_SPELLING;
{definitions}#endif
"""

_EXTENDED = """\
#include_next <{name}>
#ifndef {guard}
#define {guard}
#include <opkit_old_spelling.h>
{definitions}#endif
"""

_STATUS = """\
#include <absl/base/config.h>

// Abseil's header names MovedFromString() once, in the private part of Status, so a
// macro there can add functions, which change no layout. A later Abseil gets none
// until it has been tried.
#if !defined(OPKIT_OLD_STATUS) && ABSL_LTS_RELEASE_VERSION >= 20230802 && \\
    ABSL_LTS_RELEASE_VERSION <= 20260526
#define OPKIT_OLD_STATUS
#include <opkit_old_spelling.h>
#include <type_traits>

namespace tensorflow::error {{ enum Code : int; }}

#if ABSL_LTS_RELEASE_VERSION < 20240116
#define OPKIT_MESSAGE message
#else
#define OPKIT_MESSAGE message()
#endif
#define MovedFromString() MovedFromString(); \\
 public: \\
{members} private: \\
  static void OpKitEndOfMembers()
#include_next <absl/status/status.h>
#undef MovedFromString
#undef OPKIT_MESSAGE

{definitions}#else
#include_next <absl/status/status.h>
#endif
"""


def _definitions(header):
  return "".join(
    f"{x.definition}\n"
    for x in old_spellings.SPELLINGS
    if x.definition and x.header == header
  )


def _guard(header):
  return "OPKIT_OLD_" + re.sub(r"\W", "_", header.upper())


def moved_headers():
  """Returns the old name of each header that compiles under it."""
  usual = [x.old + y for x in old_spellings.DIRECTORIES for y in x.usual]
  return [*old_spellings.HEADERS, *usual]


def files():
  """Maps each header's path to its text."""
  texts = {"opkit_old_spelling.h": _NOTE}
  carriers = {x.header for x in old_spellings.SPELLINGS if x.definition}
  for name in carriers - {old_spellings.STATUS_MEMBER}:
    texts[name] = _EXTENDED.format(
      name=name, guard=_guard(name), definitions=_definitions(name)
    )
  for old in moved_headers():
    texts[old] = _MOVED.format(
      old=old,
      guard=_guard(old),
      new=old_spellings.moved(old),
      definitions=_definitions(old),
    )
  members = textwrap.indent(_definitions(old_spellings.STATUS_MEMBER), "  ")
  texts[old_spellings.EVERYWHERE] = _STATUS.format(
    members=members.replace("\n", " \\\n"),
    definitions=_definitions(old_spellings.EVERYWHERE),
  )
  return {f"{FOLDER}/{name}": _START + text for name, text in texts.items()}
