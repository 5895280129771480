"""The flags of a build for the fuzzer. _check/fuzz/native has the callbacks."""

import re
from collections.abc import Sequence

from tf_opkit._toolchain import compiler, flags

# ThreadSanitizer's calls for each access to memory, without its runtime. As with the
# other sanitizers, TensorFlow's headers must not detect it.
_ACCESSES = (
  "-fno-sanitize=address,leak",
  "-fsanitize=thread",
  "-U__SANITIZE_THREAD__",
  "-Dthread_sanitizer=opkit_hidden",
)
# The calls at a function's exit would count as lines that no input reaches.
_ACCESSES_IN_GCC = ("--param=tsan-instrument-func-entry-exit=0", "-Wno-tsan")
# GCC then calls a function for signed arithmetic, which stays as it was written.
_ARITHMETIC_IN_GCC = ("-ftrapv", "-fno-ivopts")

LINK_FLAGS = (
  *flags.TRACING_LINK,
  "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset",
  "-fno-sanitize=thread",
)


def compile_flags(
  host: compiler.Compiler, copts: Sequence[str] = ()
) -> tuple[str, ...]:
  """Returns the flags that follow the user's `copts`."""
  accesses: tuple[str, ...] = _ACCESSES
  if host.is_gcc:
    major = re.search(r"\) (\d+)\.", host.version)
    is_recent = major and int(major[1]) >= 11
    accesses = (*accesses, *_ACCESSES_IN_GCC) if is_recent else ()
  if any(re.match("-fsanitize=.*(address|leak|memory)", x) for x in copts):
    accesses = ()
  arithmetic = _ARITHMETIC_IN_GCC if host.is_gcc else ()
  # A tail call would leave its line out of a stack.
  return (*flags.TRACING, "-fno-optimize-sibling-calls", *accesses, *arithmetic)
