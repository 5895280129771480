"""What a driver asks of a build, apart from the user's recipe."""

import dataclasses
import os

from tf_opkit import _forks
from tf_opkit._toolchain import simulated, target


def cores() -> int:
  """Returns how many processors this process may use."""
  return len(os.sched_getaffinity(0))


@dataclasses.dataclass(frozen=True)
class Order:
  """Its text is part of the cache's key.

  Attributes:
    tensorflow: What to build for.
    rebuild: How the user can build the library for another TensorFlow.
    may_precompile: Whether a precompiled header would be used enough to pay.
    threads: How many sources to compile at once.
    reloadable: Whether a later build may replace it, as none that ships can.
    simulated: Whether its CUDA sources are for the simulated GPU.
    project: See `plan.Plan`.
  """

  tensorflow: target.Target
  rebuild: str
  may_precompile: bool = True
  threads: int = dataclasses.field(default_factory=cores, repr=False)
  reloadable: bool = False
  simulated: bool = False
  project: str = ""


def for_this_process(rebuild: str, portable: bool = False) -> Order:
  """Returns the order for a library that this process will load."""
  with _forks.held_off:
    tensorflow = target.PORTABLE if portable else target.installed()
  return Order(tensorflow, rebuild, simulated=simulated.is_on())
