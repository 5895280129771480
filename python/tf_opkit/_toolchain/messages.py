"""Shortens a compiler's output to the parts that the user can act on."""

import dataclasses
import re
from collections.abc import Sequence

from tf_opkit._toolchain import hints

# With these flags in `copts`, the output that we would otherwise omit is shown.
_SHOW_DEPRECATIONS = "-Wdeprecated-declarations"
_SHOW_ERRORS = "-fmax-errors=0"

_MAX_LINES = 30
_MAX_LINES_BEFORE = 6
_MAX_LINES_AFTER = 8
_MAX_COLUMNS = 400

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_HEADING = re.compile(r"\S.*?: (?:fatal |catastrophic )?(error|warning)\b")
_CONTEXT = re.compile(
  r"In file included from |\s+(inlined )?from .*[,:]$|In .*,$"
  r"|\S.*?: (In |At (global scope|top level)|  (recursively )?required |  in )"
)
_OUR_HEADER = re.compile(r"\bopkit/(op\.h|private/)")
# Match an error's location, and the instantiations or macro expansions that led to it,
# as GCC, clang and nvcc print them.
_PLACE = re.compile(r"\S.*?(?=: (?:fatal |catastrophic )?error\b)")
_CAUSE = re.compile(
  r"(\S.*?:\d+:\d+): (?:  (?:recursively )?required |note: in (?:expansion|inst))"
  r"|.* at line (\d+) of (.*)"
)
_SYSTEM_HEADER = re.compile(r"/include/c\+\+/")
# clang puts the condition before the message, which a long one would push off the line.
_CLANGS_ASSERTION = re.compile(
  r""" due to requirement '(.*?)'(?:: | ")(.*?)"?$"""
)
_CLANGS_COUNT = re.compile(r"\d+ warnings? generated\.")


@dataclasses.dataclass
class _Message:
  """An error or a warning, with the lines that lead to it and explain it."""

  kind: str
  before: list[str]
  lines: list[str]

  def is_tensorflows_deprecation(self, tensorflow_dirs: Sequence[str]) -> bool:
    if self.kind != "warning" or "[-Wdeprecated" not in self.lines[0]:
      return False
    folders = tuple(f"{folder}/" for folder in tensorflow_dirs)
    places = [self.lines[0], *(x for x in self.lines if ": note: " in x)]
    # The notes may be missing. The namespace then shows that the name is TensorFlow's.
    return any(x.startswith(folders) for x in places) or bool(
      re.search(r"warning: \W(using )?(tensorflow|tsl)::", self.lines[0])
    )

  def at_user_code(self) -> "_Message":
    """Moves an error in opkit/op.h to the line of user code that caused it."""
    place = _PLACE.match(self.lines[0]) if self.kind == "error" else None
    if not (place and _OUR_HEADER.search(place[0])):
      return self
    lines = [*self.before, *self.lines]
    for cause in filter(None, map(_CAUSE.match, lines)):
      location = cause[1] or f"{cause[3]}:{cause[2]}"
      if not (_OUR_HEADER.search(location) or _SYSTEM_HEADER.search(location)):
        # The innermost instantiation names the type that did not fit.
        notes = re.findall(
          " In instantiation of .*(?=:)", "\n".join(self.before)
        )
        text = _CLANGS_ASSERTION.sub(
          r": \2 It needs \1", self.lines[0][place.end() :]
        )
        return _Message("error", [], [location + text, *notes])
    return self

  def shortened(self) -> list[str]:
    lines = [
      *self.before[-_MAX_LINES_BEFORE:],
      *self.lines[:_MAX_LINES_AFTER],
    ]
    return [
      line if len(line) <= _MAX_COLUMNS else f"{line[:_MAX_COLUMNS]}..."
      for line in lines
    ]


def _parse(output: str) -> list[_Message]:
  found = [_Message("other", [], [])]
  context: list[str] = []
  for line in _COLOUR.sub("", output).splitlines():
    if _CONTEXT.match(line):
      context.append(line)
      continue
    if heading := _HEADING.match(line):
      found.append(_Message(heading[1], context, [line]))
    elif not _CLANGS_COUNT.match(line):
      found[-1].lines += [*context, line]
    context = []
  found[-1].lines += context
  return found


def split_off_deprecations(
  output: str, command: Sequence[str], tensorflow_dirs: Sequence[str]
) -> tuple[str, int]:
  """Returns the other warnings, and the number of TensorFlow's deprecations.

  Args:
    output: What a command printed.
    command: The command line.
    tensorflow_dirs: TensorFlow's include folders, as `command` spells them.
  """
  found = [] if _SHOW_DEPRECATIONS in command else _parse(output)
  kept = [m for m in found if not m.is_tensorflows_deprecation(tensorflow_dirs)]
  if len(kept) == len(found):
    return output, 0
  text = "".join(f"{x}\n" for m in kept for x in (*m.before, *m.lines))
  return text, len(found) - len(kept)


def deprecations(count: int) -> str:
  """Returns a one-line summary of `count` deprecation warnings, or "" for none."""
  if not count:
    return ""
  return (
    f"tf_opkit: {count} warning{'s' if count > 1 else ''} about what TensorFlow has "
    f"deprecated. The compiler flag {_SHOW_DEPRECATIONS} shows them.\n"
  )


def of_failure(
  output: str, command: Sequence[str], tensorflow_dirs: Sequence[str]
) -> str:
  """Returns a failed command's first errors, followed by hints."""
  found = [message.at_user_code() for message in _parse(output)]
  wanted = [m for m in found if m.kind != "warning" and m.lines] or found
  lines, shown = list[str](), 0
  for message in wanted:
    if lines and len(lines) + len(message.shortened()) > _MAX_LINES:
      break
    lines += message.shortened()
    shown += message.kind == "error"
  if _SHOW_ERRORS in command:
    lines = output.splitlines()
  elif len(lines) < sum(len(m.before) + len(m.lines) for m in wanted):
    more = sum(message.kind == "error" for message in found) - shown
    lines.append(
      f"{f'Errors not shown: {more}' if more else 'Some lines were left out'}. "
      f"The compiler flag {_SHOW_ERRORS} shows everything."
    )
  lines = lines or [f"{command[0]} failed, and printed nothing."]
  return "\n".join(
    [*lines, *hints.for_failure(output, command, tensorflow_dirs)]
  )
