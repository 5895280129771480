"""Checks and times plain kernels in one host, for plain_kernels.py."""

import functools
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from tools.benchmarks import plain_peers

from tf_opkit._bench import formula, hosts, timing
from tf_opkit._check.compare import children
from tf_opkit._runtime.opdef import signatures

_Work = Callable[[], Any]
_BFLOAT16 = importlib.import_module("ml_dtypes").bfloat16
# The largest error of the op, as a share of the largest result in float32.
_TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-2, "float16": 3e-3}
_CLOSE = 1.3  # What is this much slower than the fastest in a heat is dropped.


class _Namespace:
  """The `m` of plain_peers.py."""

  def __init__(self, host: hosts.Host) -> None:
    self._find, self.host = host.find, host.module
    if host.name == "tensorflow":
      self.arange = self.host.range

  def __getattr__(self, name: str) -> Any:
    setattr(self, name, function := self._find(name))
    return function


def _typed(array: Any, dtype: str) -> Any:
  """Rounds floats so that they are the same numbers in every type."""
  if array.dtype.kind != "f":
    return array.astype(np.int32)
  return (
    array.astype(_BFLOAT16)
    .astype("f")
    .astype(np.float16)
    .astype("f")
    .astype(dtype)
  )


def _fastest(works: dict[str, _Work], clock: timing.Timer) -> dict[str, _Work]:
  """Runs a short heat, and returns those works that may be the fastest."""
  if len(works) == 1:
    return works
  timers = [timing.short_turns(work, clock) for work in works.values()]
  best = dict(zip(works, map(min, timing.in_turns(timers, 2)), strict=True))
  limit = _CLOSE * min(best.values())
  return {name: works[name] for name in works if best[name] <= limit}


class _Case:
  """One kernel at one size."""

  def __init__(
    self, host: hosts.Host, name: str, library: str, is_large: bool
  ) -> None:
    self.host, self.is_large = host, is_large
    self.kernel = kernel = plain_peers.KERNELS[name]
    self.op = host.find(
      formula.PortableOp(library, signatures.function_name(kernel.op))
    )
    peers = {"formula": kernel.formula, **kernel.others.get(host.name, {})}
    m, random = _Namespace(host), np.random.default_rng(0)
    self.peers = {k: functools.partial(v, m) for k, v in peers.items() if v}
    self.arrays = kernel.inputs(random, is_large)
    shape = self.op(*self._inputs("float32")).shape
    self.weight = random.normal(size=tuple(shape))
    self._expected: dict[bool, list[Any]] = {}

  def _inputs(self, dtype: str, for_peer: bool = False) -> list[Any]:
    tensors = [self.host.tensor(_typed(x, dtype)) for x in self.arrays]
    if for_peer and self.host.name == "torch":  # Its indexes are int64.
      return [x if x.is_floating_point() else x.long() for x in tensors]
    return tensors

  def _backward(self, dtype: str) -> hosts.Backward:
    sources = [i for i, x in enumerate(self.arrays) if x.dtype.kind == "f"]
    weight = self.host.tensor(_typed(self.weight, dtype))
    return hosts.Backward(sources, {0: weight})

  def _modes(self, name: str) -> Sequence[str]:
    """Leaves out the modes that cannot win, as compiling takes most of the run."""
    if self.host.name != "tensorflow":
      return self.host.modes[-1:]
    if not self.is_large:
      return ["eager", "graph"] if name == "built-in" else self.host.modes
    return (
      self.host.modes[:2] if name in ("op", "built-in") else self.host.modes[1:]
    )

  def _require_right(
    self, name: str, results: Any, dtype: str, has_backward: bool
  ) -> None:
    """Compares with the first results, which are a peer's in float32."""
    found = [self.host.array(x).astype("f") for x in formula.leaves(results)]
    wanted = self._expected.setdefault(has_backward, found)
    for index, (a, b) in enumerate(zip(found, wanted, strict=True)):
      error = np.abs(a - b).max() / np.abs(b).max()
      if a.shape != b.shape or not error <= _TOLERANCES[dtype]:
        raise AssertionError(
          f"Result {index} of the {name} is off by {error:.2g} in {dtype}."
        )

  def works(
    self, dtype: str, has_backward: bool, for_peers: bool
  ) -> Iterator[tuple[str, _Work]]:
    """Yields each way to run the op, or its peers, once its results are checked."""
    inputs = self._inputs(dtype, for_peers)
    backward = self._backward(dtype) if has_backward else None
    for name, function in (
      self.peers if for_peers else {"op": self.op}
    ).items():
      for mode in self._modes(name):
        try:
          results = (work := self.host.work(function, mode, inputs, backward))()
        except Exception:
          if dtype == "float32" or name != "built-in":
            raise
          continue  # It has no kernel for the type.
        # A peer may add up in a half type. It then counts, however inexact it is.
        if dtype == "float32" or not for_peers:
          self._require_right(name, results, dtype, has_backward)
        yield f"{name}, {mode}", work

  def row(self, dtype: str, has_backward: bool, seconds: float) -> list[Any]:
    """Returns the fastest ways of the op and its peers, their times and the ratio."""
    if has_backward not in self._expected and dtype != "float32":
      next(self.works("float32", has_backward, True))
    # With one thread, CPU time is the same but for other programs. It is slow to read.
    is_alone = len(os.sched_getaffinity(0)) == 1
    clock = (
      time.process_time if is_alone and self.is_large else time.perf_counter
    )
    theirs, ours = (
      _fastest(dict(self.works(dtype, has_backward, x)), clock)
      for x in (True, False)
    )
    works = ours | theirs
    found = timing.for_seconds(list(works.values()), seconds, clock)
    times = dict(zip(works, found, strict=True))
    medians = {name: statistics.median(x) for name, x in times.items()}
    op, peer = (min(x, key=medians.__getitem__) for x in (ours, theirs))
    ratio = timing.ratio(times[op], times[peer])
    return [op, peer, medians[op], medians[peer], ratio]


def _serve(name: str, threads: str) -> None:
  if threads == "one":  # Each host sizes its thread pools by this.
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ["OMP_NUM_THREADS"] = "1"
  host = hosts.HOSTS[name]()
  case = functools.lru_cache(1)(functools.partial(_Case, host))
  with host.on_cpu(is_wide=False):
    children.serve(lambda which, *how: case(*which).row(*how))


if __name__ == "__main__":
  _serve(*sys.argv[1:])
