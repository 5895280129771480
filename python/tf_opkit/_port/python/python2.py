"""Fixes the Python 2 in a wrapper or its test."""

import ast
import re
import warnings

from tf_opkit._port import source as sources
from tf_opkit._port.python.module import Module

_PRINT = re.compile(r"[\n;:][ \t]*(print)\b([ \t]*)(?![ \t(=.,)\]}])")
_EXCEPT = re.compile(r"\bexcept[ \t]+(?:[\w.]+|\([^()]*\))[ \t]*(, *)\w+ *:")
_GONE = re.compile(r"\.(iteritems|iterkeys|itervalues|has_key)\(")
_XRANGE = re.compile(r"xrange\b(\()?")
_IS_PYTHON_3 = re.compile(r'\bf"|\)\s*->')
_FLOAT = r"(?:\d\.\d*|\.\d+|\d[eE][-+]?\d+)"
# Group 1 matches only a `/` that has no float or string beside it.
_DIVISION = re.compile(
  rf'//|(?:{_FLOAT}|\bfloat\([^()]*\)|")\s*/(?!/)'
  rf'|/=?\s*(?:\d*{_FLOAT}|float\(|")|(/)'
)


def _error(text: str) -> SyntaxError | None:
  # Python rejects the escaped bytes of other encodings than UTF-8.
  plain = re.sub(r"[^\0-\x7f]", "_", text)
  try:
    with warnings.catch_warnings():
      warnings.simplefilter("ignore")
      ast.parse(plain)
  except SyntaxError as error:
    return error
  except (MemoryError, RecursionError):
    return SyntaxError("it is nested too deeply")
  return None


def _print_edits(module: Module, found: re.Match[str]) -> list[sources.Edit]:
  keyword_end, start = found.end(1) - 1, found.end() - 1
  end = max(module.statement_end(keyword_end), keyword_end)
  start, code, more = min(start, end), module.code[start:end], []
  if stream := re.match(r">>\s*([\w.]+)\s*(,\s*|$)", code):
    start += stream.end()
    more.append(f"file={stream[1]}")
  elif code.startswith(">>"):
    return []
  if code.endswith(",") and start < end:
    end_of_values = end - 1
    more.append('end=" "')
  else:
    end_of_values = end
  tail = ", ".join([""] * (start < end) + more)
  return [
    sources.Edit(keyword_end, start, "("),
    sources.Edit(end_of_values, end, f"{tail})"),
  ]


def _report_divisions(module: Module) -> None:
  """Reports each `/`. Only running the code would tell which divide integers."""
  if "__future__.division" in module.bound.values() or _IS_PYTHON_3.search(
    module.code
  ):
    return
  source = module.source
  starts = [x.start() for x in _DIVISION.finditer(module.code) if x[1]]
  for start in dict.fromkeys(map(source.line_start, starts)):
    source.report_unfixed(
      start,
      "In Python 2, / rounded integers and integer tensors down. Write // where "
      "that is meant, and then add `from __future__ import division`.",
    )


def fix(module: Module) -> None:
  """Fixes `print`, `except` and `xrange`, and reports what else Python 3 changed."""
  source = module.source
  if error := _error(source.text):
    edits = []
    for found in _PRINT.finditer(f"\n{module.code}\n"):
      advice = "print is a function in Python 3."
      for edit in _print_edits(module, found):
        source.replace(*edit, advice)
        edits.append(edit)
        advice = ""
    for found in _EXCEPT.finditer(module.code):
      edits.append(sources.Edit(*found.span(1), " as "))
      source.replace(*edits[-1], "Python 3 writes `except Error as name`.")
    error = _error(sources.edited(source.text, sorted(edits)))
  if error:
    line = min(error.lineno or 1, len(source.line_starts))
    advice = (
      f"Python 3 cannot read this: {error.msg}. Fix it by hand or with 2to3."
    )
    source.report_unfixed(source.line_starts[line - 1], advice)
  _report_divisions(module)
  ranges = list(_XRANGE.finditer(module.code))
  # If xrange appears other than in a call, the file or `six` may define it.
  if all(x[1] for x in ranges) and "def xrange" not in module.code:
    for start in (x.start() for x in ranges):
      if not re.match(r"[\w.]", module.code[start - 1 : start]):
        source.replace(
          start, start + 1, "", "In Python 3, xrange is called range."
        )
  for found in _GONE.finditer(module.code) if "six" not in module.bound else ():
    advice = f"Python 3 has no {found[1]}. Fix it by hand or with 2to3."
    source.report_unfixed(found.start(), advice)
