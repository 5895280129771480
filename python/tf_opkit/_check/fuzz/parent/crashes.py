"""Says why a child ended, from what it left behind."""

import re
import signal

from tf_opkit import _text
from tf_opkit._check.fuzz.child.outcomes import Defect
from tf_opkit._check.fuzz.parent import shared_memory, symbols

_FAULTS = (-signal.SIGSEGV, -signal.SIGBUS)


def _short(data: bytes) -> str:
  return " ".join(_text.decode(data).split())[:300]


def explain(
  status: int,
  limit: tuple[str, str] | None,
  log: bytes,
  left: shared_memory.Shared,
  code: symbols.Symbols,
) -> Defect:
  """Returns the defect.

  Args:
    status: The child's exit status, or minus its signal.
    limit: If we ended it, the check and the message.
    log: The end of what it printed.
    left: The memory that it shared.
    code: The library's symbols.
  """
  place = code.of_stack(left.frames[: left.frame_count])
  # With no source line, a call's address tells two failed checks apart.
  cause = f"{place.text} {place.site}"
  sanitizer = re.search(rb"ERROR: (\w+Sanitizer): ([\w-]+)", log)
  fatal = re.findall(
    rb"(?m)(?:^F\d{4} .*?\] |: F .*?\] |: (?=Assertion ))(.*)", log
  )
  how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
  exception = symbols.demangled(_short(left.exception_type).lstrip("*"))
  if limit:
    (check, message), cause = limit, limit[0]
  elif exception == "std::bad_alloc" or (
    left.lacked_memory and status in _FAULTS and not left.stray
  ):
    check = "memory"
    message = "It asks for more than --memory-mb allows, and ends the process."
  elif exception:
    said = f' ("{_short(left.exception_text)}")' if left.exception_text else ""
    check = "crash"
    message = f"It throws {exception}{said}, which TensorFlow cannot survive."
  elif sanitizer:
    check = "sanitizer"
    message = f"{_short(sanitizer[1])} finds a {_short(sanitizer[2])}."
  elif index := re.search(rb"(?m)^opkit: (index .*)", log):
    check, message = "out-of-bounds", f"Its {_short(index[1])}."
  elif left.stray:
    check, message = (
      "out-of-bounds",
      f"It reads or writes {_short(left.stray)}.",
    )
  else:
    check = "crash"
    said = "".join(f": {_short(text).rstrip('.')}" for text in fatal[-1:])
    message = f"It ends the process ({how}){said}."
  if status in _FAULTS and check != "memory" and not (exception or limit):
    cause = f"stray {place.text}"  # One wrong index, at any distance.
  elif not place.site and not limit:
    has_line = symbols.has_line(place.text)
    cause += " " if has_line else " " + re.sub(r"-?\d+", "", message)
  return Defect(check, message, _short(left.part), place.text, cause)
