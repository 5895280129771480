"""Says in plain words why a loop is slow, and what to do about it."""

import re
from collections.abc import Sequence

from tf_opkit._bench.loops.remarks import Remark

_SCALAR = "The loop is not vectorized"
# The C library's functions that opkit/math.h has too.
_OURS = (
  *("exp", "expm1", "log", "log1p", "tanh", "erf", "sqrt", "sin", "cos", "pow"),
  *("floor", "fma"),
)
_OTHERS = re.compile(
  r"a?(sin|cos|tan)h?|atan2|exp(2|10)|log(2|10)|erfc|[lt]gamma|cbrt|hypot|fmod"
  r"|remainder|ceil|trunc|l*(round|rint)|nearbyint|ldexp|frexp"
)
# What g++ and clang say, from the most telling down.
_REASONS = {
  "control flow|latch block|number of (loop )?iterations|switch|multiple exits": (
    "it has a branch that cannot become a choice between two values, such as a "
    "`break`, a `throw` or an opkit::Require. Check the inputs before the loop, and "
    "compute both sides of a condition"
  ),
  "unsupported use in stmt|identified as reduction|reorder floating|phi": (
    "each iteration needs a result of the one before. Make the inner loop run across "
    "independent rows or channels, or use opkit::ReduceSum for a sum"
  ),
  "gather|scatter|data ref analysis|array bounds|access pattern|strided|grouped": (
    "it does not read and write neighbouring elements in order. Make the inner loop "
    "run along the last axis"
  ),
  "alias|dependen|reorder memory": (
    "one iteration might read what another writes. If none does, use the ForEach of an "
    "opkit::Row"
  ),
  "vectype|data-type|not supported|cannot be vectorized|no optab": (
    "this CPU has no vector instruction for one of its steps, such as an integer "
    "division, or for one of its types"
  ),
  "profitable|beneficial|too small": "the compiler expects no gain from that",
}
ATOMIC = (
  f"{_SCALAR}, as it updates memory atomically, which is slow on a CPU. Add up with "
  "ParallelSum."
)


def _math(function: str) -> str:
  name = function if function == "erf" else function.removesuffix("f")
  start = f"{_SCALAR}, as it calls std::{name} for each element."
  if name in ("fmax", "fmin"):
    return f"{start} Write `a {'>' if name == 'fmax' else '<'} b ? a : b`."
  if name == "sincos":
    return f"{_math('sinf')[:-1]} and opkit::Cos."
  if name in _OURS:
    way = f"Use opkit::{name.title()}"
  elif _OTHERS.fullmatch(name):
    way = "Write it with opkit::Exp, opkit::Log and the like"
  else:
    return ""
  if name == function:
    return f"{start} {way}, on a float: this call is on a double."
  return f"{start} {way}."


def for_call(function: str) -> tuple[str, str]:
  """Returns the cause and the text, for a loop that calls a function."""
  if text := _math(function):
    return "math", text
  return "call", (
    f"{_SCALAR}, as it calls {function}, which was not inlined. Move the call out of "
    "the loop, or define the function in the same file."
  )


def for_reduction(instruction: str) -> str:
  """Returns the text for a loop in which that instruction accumulates."""
  kind = next((x for x in ("max", "min") if x in instruction), "sum")
  return (
    f"The loop takes a {kind} one element at a time, as the compiler may not reorder "
    f"floating-point steps. If only the final {kind} is needed, use "
    f"opkit::Reduce{kind.title()}."
  )


def for_serial(is_classic: bool) -> str:
  """Returns the text for a loop outside ParallelFor."""
  return (
    "The loop is outside ParallelFor. Only loops inside it are shared among threads, "
    "and compiled for AVX2 and AVX-512 with FMA. If the iterations are independent, "
    "use ParallelFor"
  ) + (", from tf_ops/common/loops.h." if is_classic else ".")


def for_remarks(remarks: Sequence[Remark]) -> str:
  """Returns the text for a scalar loop, from what the compiler said of it."""
  if any(re.match("loop vectorized|vectorized loop", x.text) for x in remarks):
    return (
      "The loop has a vectorized form, but most elements do not reach it. It may have "
      "too few iterations: make the longest axis the inner loop."
    )
  for pattern, reason in _REASONS.items():
    for remark in remarks:
      if re.search(pattern, remark.text):
        said = (
          remark.text.partition("vectorized: ")[2].partition(":")[0].strip(". ")
        )
        return (
          f'{_SCALAR}, as {reason}. The compiler says: "{said or remark.text}".'
        )
  said = f' The compiler says: "{remarks[0].text}".' if remarks else ""
  return f"{_SCALAR}.{said}"
