"""A report as text, and as JUnit's XML."""

import collections
import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from tf_opkit._check.fuzz import report

_MAX_NAMES = 8


def headline(finding: report.Finding) -> str:
  """Returns a finding in one line."""
  on_gpu = finding.device == "GPU" and finding.part == "kernel"
  where = "In the GPU kernel" if on_gpu else f"In the {finding.part}"
  where += f", at {finding.place}" if finding.place else ""
  return f"{finding.op}: {finding.message} {where}. [{finding.check}]"


def _error(finding: report.Finding) -> str:
  text = f"error: {headline(finding)}\n"
  if finding.reproduce:
    text += f"\n{textwrap.indent(finding.reproduce, '    ')}\n"
  return text


def _names(ops: Sequence[str]) -> str:
  more = len(ops) - _MAX_NAMES
  shown = ", ".join(ops[:_MAX_NAMES])
  return f"{shown} and {more} more" if more > 0 else shown


def _warnings(findings: Sequence[report.Finding]) -> Iterator[str]:
  kinds = collections.defaultdict(list)
  for finding in findings:
    if finding.level == "warning":
      kinds[finding.check].append(finding)
  for kind, (first, *others) in kinds.items():
    names = _names([first.op, *(other.op for other in others)])
    differ = any(other.message != first.message for other in others)
    whose = f"({first.op}) " if differ else ""
    yield f"warning: {names}: {whose}{first.message} [{kind}]"


def _amount(op: report.Op, gpu: str) -> str:
  text = f"{op.accepted} of {op.accepted + op.refused} calls accepted"
  if "GPU" in op.devices:
    on_gpu = "the simulated GPU" if gpu == "simulated" else "the GPU"
    text += f" on {'the CPU and ' if 'CPU' in op.devices else ''}{on_gpu}"
  if op.lines:
    text += (
      f", {100 * (op.lines_reached or 0) // op.lines}% of {op.lines} lines"
    )
  return text


def _ranges(lines: Sequence[int]) -> Iterator[str]:
  for _, run in itertools.groupby(enumerate(lines), lambda x: x[1] - x[0]):
    first, *rest = (line for _, line in run)
    yield f"{first}-{rest[-1]}" if rest else str(first)


def as_text(found: report.Report, unreached: bool = False) -> str:
  """Returns a report for people: errors, warnings, and then how much ran."""
  lines = [*map(_error, found.errors), *_warnings(found.findings)]
  if lines and not lines[-1].endswith("\n"):
    lines.append("")
  width = max((len(op.op) for op in found.ops), default=0)
  for op in found.ops:
    lines.append(f"{op.op:{width}}  {op.status:15}  {_amount(op, found.gpu)}")
    if op.reason:
      lines.append(f"  {op.reason}")
    lines += [f"  Skipped: {text}" for text in op.skipped]
  lines += [f"Skipped: {text}" for text in found.skipped]
  if unreached:
    lines += [
      f"Never reached: {file}: {', '.join(_ranges(numbers))}"
      for file, numbers in found.unreached.items()
    ]
  elif count := sum(map(len, found.unreached.values())):
    lines.append(f"Lines never reached: {count}. --unreached lists them.")
  counts = collections.Counter(op.status for op in found.ops)
  totals = ", ".join(f"{count} {status}" for status, count in counts.items())
  lines.append(f"Ops: {totals or 'none'}")
  return "\n".join(lines)


def as_junit(found: report.Report) -> bytes:
  """Returns a test suite with a case for each op."""
  statuses = [op.status for op in found.ops]
  suite = ElementTree.Element(
    "testsuite",
    name="opkit check",
    tests=str(len(statuses)),
    failures=str(statuses.count("failed")),
    errors="0",
    skipped=str(statuses.count("not exercised")),
  )

  def add(
    parent: ElementTree.Element, tag: str, text: str, **fields: str
  ) -> None:
    def legal(text: str) -> str:
      return re.sub(
        "[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text
      )

    fields = {name: legal(value) for name, value in fields.items()}
    ElementTree.SubElement(parent, tag, fields).text = legal(text)

  for op in found.ops:
    case = ElementTree.SubElement(
      suite, "testcase", name=op.op, classname="ops"
    )
    own = [finding for finding in found.findings if finding.op == op.op]
    if errors := [finding for finding in own if finding.level == "error"]:
      text = "\n".join(map(_error, errors))
      add(
        case, "failure", text, message=headline(errors[0]), type=errors[0].check
      )
    elif op.status == "not exercised":
      add(case, "skipped", "", message=op.reason)
    notes = [
      _amount(op, found.gpu),
      *_warnings(own),
      *op.skipped,
      *found.skipped,
    ]
    add(case, "system-out", "\n".join(notes))
  suites = ElementTree.Element("testsuites")
  suites.append(suite)
  return bytes(ElementTree.tostring(suites, "utf-8", xml_declaration=True))
