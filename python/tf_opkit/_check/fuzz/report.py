"""What a check found, and its exit status. `--json` prints these fields."""

import dataclasses
from typing import Literal

ERRORS = (
  "bad-output",
  "cpu-vs-gpu",
  "crash",
  "divergent-barrier",
  "eager-vs-graph",
  "gradient",
  "hang",
  "input-changed",
  "launch",
  "leak",
  "memory",
  "misaligned",
  "never-runs",
  "nondeterministic",
  "out-of-bounds",
  "race",
  "sanitizer",
  "shape-function",
  "stream",
  "unset-memory",
  "unwritten-output",
  "use-after-free",
  "warp-mask",
  "wrong-memory",
)
WARNINGS = (
  "int-overflow",
  "lenient-kernel",
  "low-precision",
  "no-gradient",
  "no-kernel",
  "no-shape-function",
  "no-vectorizing-rule",
  "no-xla-kernel",
  "slow",
)

Status = Literal["passed", "failed", "fails by design", "not exercised"]


@dataclasses.dataclass(frozen=True)
class Finding:
  """One defect of one op.

  Attributes:
    level: "error" or "warning".
    check: One of ERRORS or WARNINGS.
    input: Python for the arguments of a call that shows it.
    reproduce: For an error, a program that checks that call.
    part: "kernel", "shape function", "gradient" or "dataset's iterator".
    place: A source line or a function, if known.
    device: "CPU" or "GPU": whose kernel was running.
  """

  op: str
  level: str
  check: str
  message: str
  input: str | None = None
  reproduce: str | None = None
  part: str = "kernel"
  place: str = ""
  device: str = "CPU"


@dataclasses.dataclass(frozen=True)
class Op:
  """How much of one op ran.

  Attributes:
    reason: Why it was not exercised.
    accepted: How many calls its kernel ran without an error.
    refused: How many it refused cleanly.
    lines: Of an instrumented library, the lines of the functions that it entered.
    lines_reached: How many of those ran.
    skipped: What was left out of its check, and why.
    devices: The devices whose kernels ran, of "CPU" and "GPU".
  """

  op: str
  status: Status
  reason: str = ""
  accepted: int = 0
  refused: int = 0
  lines: int | None = None
  lines_reached: int | None = None
  skipped: tuple[str, ...] = ()
  devices: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Report:
  """The check of a library.

  Attributes:
    skipped: What was left out for all ops, and why.
    unreached: For each source, the lines that no call reached.
    gpu: "real" or "simulated" if GPU kernels ran, else "".
  """

  library: str
  seed: int
  memory_guarded: bool
  ops: list[Op]
  findings: list[Finding]
  skipped: list[str]
  unreached: dict[str, list[int]]
  gpu: str = ""

  @property
  def errors(self) -> list[Finding]:
    """The findings that fail the check."""
    return [finding for finding in self.findings if finding.level == "error"]

  def verdict(self, allow_unexercised: bool = False) -> int:
    """Returns the exit status: 1 for an error, 2 if nothing ran, else 0."""
    if self.errors:
      return 1
    ran = any(op.status != "not exercised" for op in self.ops)
    return 0 if ran or allow_unexercised else 2
