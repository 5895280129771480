"""Times rivals in turns, so that a machine's changing load affects all alike."""

import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

Timer: TypeAlias = Callable[[], float]  # Gives the seconds of one call.

_TURN = 0.0005  # Seconds.
_LEAST_ROUNDS, _ENOUGH_ROUNDS = 6, 24
_NARROW = 1.03


class Ratio(NamedTuple):
  """The median of one time over another, across the rounds, and its interval."""

  median: float
  low: float
  high: float

  def __str__(self) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*self)


def timer(work: Callable[[], object], at_least: float = 0.05) -> Timer:
  """Returns a function that gives the seconds of one call of `work`."""

  def seconds() -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < at_least or not calls:
      work()
      calls += 1
    return elapsed / calls

  return seconds


def ratio(
  ours: Sequence[float], theirs: Sequence[float], confidence: float = 0.95
) -> Ratio:
  """Compares the times of the same rounds. A confidence of 1 gives the range.

  The interval is the sign test's, which assumes nothing about the noise.
  """
  ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
  count = len(ratios)
  tails = itertools.accumulate(
    math.comb(count, k) / 2**count for k in range(count)
  )
  inside = next(
    (k for k, tail in enumerate(tails) if 2 * tail > 1 - confidence), 0
  )
  outside = max(inside - 1, 0)
  return Ratio(statistics.median(ratios), ratios[outside], ratios[~outside])


def _rounds(timers: Sequence[Timer]) -> Iterator[list[list[float]]]:
  """Yields each timer's times so far. Every second round reverses a random order."""
  times: list[list[float]] = [[] for _ in timers]
  order, shuffler = list(range(len(timers))), random.Random(0)
  while True:
    shuffler.shuffle(order)
    for indexes in order, order[::-1]:
      for index in indexes:
        times[index].append(timers[index]())
      yield times


def in_turns(timers: Sequence[Timer], rounds: int) -> list[list[float]]:
  """Returns each timer's time in each round."""
  return next(itertools.islice(_rounds(timers), rounds - 1, None))


def short_turns(work: Callable[[], object], clock: Timer) -> Timer:
  """Returns a timer that gives the median call of a turn.

  That leaves out a call that was interrupted, or that had to refill the caches.
  """
  best = math.inf

  def seconds() -> float:
    nonlocal best
    calls = max(round(_TURN / best), 3) if best < 3 * _TURN else 1
    marks = [clock()]
    for _ in range(calls):
      work()
      marks.append(clock())
    median = statistics.median(b - a for a, b in itertools.pairwise(marks))
    best = min(best, median := max(median, 1e-7))
    return median

  seconds()
  return seconds


def for_seconds(
  works: Sequence[Callable[[], object]],
  seconds: float,
  clock: Timer = time.perf_counter,
) -> list[list[float]]:
  """Like `in_turns`, until the time is up or the ratios' intervals are narrow."""
  deadline = time.monotonic() + seconds
  rounds = _rounds([short_turns(work, clock) for work in works])
  while True:
    count = len((times := next(rounds))[0])
    if count >= _LEAST_ROUNDS and time.monotonic() > deadline:
      return times
    if count % _ENOUGH_ROUNDS == 0:
      found = itertools.starmap(ratio, itertools.pairwise(times))
      if all(x.high < x.low * _NARROW for x in found):
        return times


def duration(seconds: float) -> str:
  """Returns a time with three digits and its unit."""
  for scale, unit in [(1, "s"), (1e3, "ms")]:
    if seconds * scale >= 0.9995:
      return f"{seconds * scale:.3g} {unit}"
  return f"{seconds * 1e6:.3g} µs"
