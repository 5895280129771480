"""Times one case in one host, here or in a child process. It imports no TensorFlow."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_opkit._bench import hosts, timing
from tf_opkit._bench.formula import Formula, PortableOp, leaves

OP, REFERENCE = "op", "reference"
_SPOTS = 4096  # How many elements of each result are compared.


class Job(NamedTuple):
  """What to time.

  Attributes:
    sides: The formula of the op, and perhaps of the reference.
    modes: For each side, how to run it.
    arrays: The inputs.
    backward: The gradient to take as well, with arrays as weights.
    seconds: For compiling and timing.
    in_numpy: Calls a reference that only NumPy can run.
  """

  sides: Mapping[str, Formula]
  modes: Mapping[str, Sequence[str]]
  arrays: Sequence[Any]
  backward: hosts.Backward | None
  seconds: float
  in_numpy: Callable[[], Any] | None = None


class Timed(NamedTuple):
  """A side in one mode: its times and some of its results, or else its error."""

  side: str
  mode: str
  times: Sequence[float] = ()
  spots: Sequence[Any] = ()
  error: str = ""


def spots(array: Any) -> Any:
  """Returns a small array as it is, and the same few elements of any large one."""
  if array.size <= _SPOTS:
    return array
  places = np.random.default_rng(0).integers(array.size, size=_SPOTS)
  return array.reshape(-1)[[0, *places, -1]]


def _summary(error: Exception) -> str:
  lines = str(getattr(error, "message", error)).strip().splitlines()
  return f"{type(error).__name__}: {lines[0] if lines else '':.200}"


@functools.cache
def started(name: str) -> hosts.Host:
  """Imports a host."""
  return hosts.HOSTS[name]()


def prepare(name: str, formula: Formula) -> None:
  """Loads a formula's libraries into a host, before anything is timed."""
  host = started(name)
  for step in formula.steps:
    if isinstance(step.function, PortableOp):
      host.find(step.function)


def run(name: str, job: Job) -> list[Timed]:
  """Times all modes of both sides in turns, so that any two can be compared."""
  host, deadline = started(name), time.monotonic() + job.seconds
  found, works = [], {}
  with host.on_cpu(is_wide=True):
    inputs = list(map(host.tensor, job.arrays))
    backward = job.backward and host.converted(job.backward)
    for side, formula in job.sides.items():
      for mode in job.modes[side]:
        try:
          work = host.work(host.function(formula), mode, inputs, backward)
          results = [spots(host.array(x)) for x in leaves(work())]
        except Exception as error:
          found.append(Timed(side, mode, error=_summary(error)))
        else:
          works[side, mode] = work, results
    if job.in_numpy:
      works[REFERENCE, "NumPy"] = job.in_numpy, []
    # However long compiling took, a third of the time is for timing.
    seconds = max(deadline - time.monotonic(), job.seconds / 3)
    times = (
      timing.for_seconds([x for x, _ in works.values()], seconds)
      if works
      else []
    )
  for (key, (_, results)), own in zip(works.items(), times, strict=True):
    found.append(Timed(*key, own, results))
  return found


def copy_seconds(count: int) -> float:
  """Returns the time of one thread's `memcpy` that reads and writes `count` bytes."""
  source, target = (np.ones(count // 2, np.uint8).data for _ in range(2))
  copy = functools.partial(target.__setitem__, slice(None), source)
  return float(np.median(timing.for_seconds([copy], 0.01)))
