"""Prints our work's time and a peer's as a table row, by `opkit bench`'s timer."""

import statistics
from collections.abc import Mapping

from tf_opkit._bench import timing
from tf_opkit._bench.timing import Timer as Timer
from tf_opkit._bench.timing import timer as timer

RESULTS: dict[str, dict[str, timing.Ratio]] = {}  # By table and by work.


def row(*cells: str) -> None:
  """Prints a row of a Markdown table."""
  print("|", " | ".join(cells), "|", flush=True)


def heading(title: str, *columns: str) -> None:
  """Starts a Markdown table."""
  print(f"\n### {title}\n")
  row(*columns)
  row(*["---"] * len(columns))


def table(title: str) -> None:
  """Starts a table for `compare`."""
  RESULTS[title] = {}
  heading(title, "Work", "Peer", "Ours", "Peer's", "Ratio (range)")


def compare(
  ours: Mapping[str, Timer],
  peer: str,
  theirs: Timer,
  rounds: int = 9,
  warm_up: bool = True,
) -> None:
  """Prints a row for each of our works."""
  timers = [theirs, *ours.values()]
  if warm_up:
    for work in timers:
      work()
  peers, *times = timing.in_turns(timers, rounds)
  for name, mine in zip(ours, times, strict=True):
    ratio = timing.ratio(mine, peers, confidence=1)
    RESULTS[next(reversed(RESULTS))][name] = ratio
    medians = (timing.duration(statistics.median(x)) for x in (mine, peers))
    row(name, peer, *medians, str(ratio))
