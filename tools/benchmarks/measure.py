"""Times our work and a peer's in turns, and prints the result as a table row."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

Timer = Callable[[], float]


class Ratio(NamedTuple):
  """Our time over the peer's, across the rounds."""

  median: float
  low: float
  high: float


RESULTS: dict[str, dict[str, Ratio]] = {}  # By table and by work.


def timer(work: Callable[[], object], at_least: float = 0.05) -> Timer:
  """Returns a function that gives the seconds of one call of `work`."""

  def seconds() -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < at_least or not calls:
      work()
      calls += 1
    return elapsed / calls

  return seconds


def _duration(seconds: float) -> str:
  for scale, unit in [(1, "s"), (1e3, "ms")]:
    if seconds * scale >= 1:
      return f"{seconds * scale:.3g} {unit}"
  return f"{seconds * 1e6:.3g} µs"


def _row(*cells: str) -> None:
  print("|", " | ".join(cells), "|", flush=True)


def table(title: str) -> None:
  """Starts a table for `compare`."""
  RESULTS[title] = {}
  print(f"\n### {title}\n")
  _row("Work", "Peer", "Ours", "Peer's", "Ratio (range)")
  _row(*["---"] * 5)


def compare(
  ours: Mapping[str, Timer],
  peer: str,
  theirs: Timer,
  rounds: int = 9,
  warm_up: bool = True,
) -> None:
  """Prints a row for each of our works. The order flips from round to round."""
  timers = [theirs, *ours.values()]
  if warm_up:
    for work in timers:
      work()
  times: list[list[float]] = [[] for _ in timers]
  for turn in range(rounds):
    for index in range(len(timers))[:: 1 if turn % 2 else -1]:
      times[index].append(timers[index]())
  for name, mine in zip(ours, times[1:], strict=True):
    ratios = [a / b for a, b in zip(mine, times[0], strict=True)]
    ratio = Ratio(statistics.median(ratios), min(ratios), max(ratios))
    RESULTS[next(reversed(RESULTS))][name] = ratio
    medians = (
      _duration(statistics.median(column)) for column in (mine, times[0])
    )
    _row(name, peer, *medians, "{:.2f} ({:.2f} to {:.2f})".format(*ratio))
