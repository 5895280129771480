"""The findings of one op, one for each cause."""

import os

from tf_opkit._check.fuzz import report
from tf_opkit._check.fuzz.child.outcomes import CPU_PART, Defect
from tf_opkit._check.fuzz.inputs import calls, signature
from tf_opkit._check.fuzz.parent import symbols
from tf_opkit._check.fuzz.request import Request
from tf_opkit._toolchain.options import PATHS


def key(defect: Defect) -> tuple[str, str]:
  """Returns a key that is equal for two occurrences of one defect."""
  return defect.part, defect.cause or defect.check


def _program(request: Request, op: str, arguments: str) -> str:
  options = request.options.arguments() if request.options else {}
  start = os.path.join(options.get("root", request.folder), "")
  for name in (
    options.keys() & PATHS
  ):  # So that it runs in any copy of the project.
    options[name] = [path.removeprefix(start) for path in options[name]]
  library = options.pop("srcs", request.library)
  if request.imports:
    options["imports"] = list(request.imports)
  if request.asan:
    options["asan"] = True
  more = "".join(f", {name}={value!r}" for name, value in options.items())
  return (
    "import numpy as np, tensorflow as tf\n"
    "from tf_opkit import testing\n"
    f"arguments = {arguments}\n"
    f"testing.check_call({library!r}, {op!r}, arguments{more})"
  )


class Findings:
  """Collects an op's findings, without duplicates."""

  def __init__(
    self, request: Request, op: signature.Signature, code: symbols.Symbols
  ) -> None:
    self._request, self._op, self._code = request, op, code
    self._found: dict[tuple[str, str], report.Finding] = {}

  def __len__(self) -> int:
    return sum(finding.level == "error" for finding in self._found.values())

  def knows(self, defect: Defect) -> bool:
    """Whether an equally informative finding is recorded already."""
    known = self._found.get(key(defect))
    # An access that hits a guard page is more informative than a plain crash.
    return bool(
      known and (known.check, defect.check) != ("crash", "out-of-bounds")
    )

  def _place(self, defect: Defect, arguments: calls.Arguments) -> str:
    """Gives a portable kernel's first line, where none of its own is to blame."""
    op = self._op.portable
    if not op or defect.part != "kernel" or symbols.has_line(defect.place):
      return defect.place
    given = {array.dtype.name for array in calls.arrays(arguments)}
    kernels = [x for x in op.kernels if x.address in self._code.span]
    kernels.sort(
      key=lambda x: (
        x.device != self._op.device,
        not given.issuperset(x.types.values()),
      )
    )
    starts = [x.address - self._code.span.start + 1 for x in kernels[:1]]
    start = self._code.of_offsets(starts).text
    return start if symbols.has_line(start) else defect.place or start

  def add(
    self, level: str, defect: Defect, arguments: calls.Arguments | None = None
  ) -> None:
    """Records a defect, and a call that shows it."""
    text = None if arguments is None else calls.source(arguments)
    program = _program(self._request, self._op.name, text) if text else None
    is_cpus = defect.part == CPU_PART
    self._found[key(defect)] = report.Finding(
      self._op.name,
      level,
      defect.check,
      defect.message,
      text,
      program if level == "error" else None,
      "kernel" if is_cpus else defect.part,
      self._place(defect, arguments or {}),
      "CPU" if is_cpus else self._request.device,
    )

  def all(self) -> list[report.Finding]:
    """Returns the findings to report."""
    found = dict(self._found)
    # The same access, where it was near enough not to fault.
    if any(cause.startswith("stray") for _, cause in found):
      found.pop(("kernel", "out-of-bounds"), None)
    # The same race, where threads ran the loop.
    if "ParallelFor" in getattr(found.get(("kernel", "race")), "message", ""):
      for check in ("eager-vs-graph", "nondeterministic"):
        found.pop(("kernel", check), None)
    return [x for x in found.values() if x.check not in self._request.ignore]
