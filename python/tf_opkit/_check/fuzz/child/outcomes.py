"""What a child reports of a call."""

import dataclasses
from typing import Any, NamedTuple

# The part to blame while the CPU kernel runs for comparison with a GPU's result.
CPU_PART = "CPU kernel"


@dataclasses.dataclass(frozen=True)
class Defect:
  """What a check found. `report.Finding` documents the fields.

  Attributes:
    cause: If the process ended, a key that is equal for the same cause.
    others: What else the simulated GPU found in the same call.
    stack: Return addresses, from which to find its source line.
  """

  check: str
  message: str
  part: str = "kernel"
  place: str = ""
  cause: str = ""
  others: tuple["Defect", ...] = ()
  stack: tuple[int, ...] = ()


class Access(NamedTuple):
  """A read or a write by one call of a ParallelFor."""

  call: int
  writes: bool
  stack: tuple[int, ...]


class Race(NamedTuple):
  """Two accesses to `what`, and the basic blocks of their loop."""

  what: str
  accesses: list[Access]
  blocks: list[int]


@dataclasses.dataclass
class Outcome:
  """The result of checking a call.

  Attributes:
    refusal: The error with which the op refused it, or None.
    has_kernel: False if that came from TensorFlow, which found none for the types,
      or from the simulated GPU, which lacks something.
    has_run: Whether its kernel ran, as far as can be told.
    defect: What a check found.
    refused_in_graph: The shape function's error, for a call that the kernel took.
    knows_shapes: Whether the shape function gave any output's rank, or refused.
    handles: For each resource or variant output, its index and type.
    race: A race between the calls of a loop, unless the loop takes a lock.
  """

  refusal: str | None = None
  has_kernel: bool = True
  is_idle: bool = False  # An input and all outputs were empty.
  has_run: bool = True
  defect: Defect | None = None
  refused_in_graph: str = ""
  knows_shapes: bool = False
  handles: list[tuple[int, str]] = dataclasses.field(default_factory=list)
  race: Race | None = None


class DefectError(Exception):
  """Ends the checks of a call. Its arguments are those of a Defect."""

  def __init__(self, *arguments: Any, **keywords: Any) -> None:
    self.defect = Defect(*arguments, **keywords)
