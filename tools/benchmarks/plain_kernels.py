"""Plainly written kernels in each host, beside that host's fastest way without them."""

import argparse
import contextlib
import importlib.util
import itertools
import pathlib
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_ROOT = pathlib.Path(__file__).resolve().parents[2]
if __name__ == "__main__":  # This folder's modules must not hide any others.
  sys.path[:1] = [str(_ROOT), str(_ROOT / "python")]

from tools.benchmarks import measure, plain_peers  # noqa: E402

import tf_opkit  # noqa: E402
from tf_opkit._bench import hosts, timing  # noqa: E402
from tf_opkit._check.compare import children  # noqa: E402

_FILTERS = {
  "kernel": list(plain_peers.KERNELS),
  "host": ["tensorflow", "jax", "torch"],
  "type": ["float32", "bfloat16", "float16"],
  "size": ["small", "large"],
  "threads": ["one", "all"],
  "passes": ["forward", "both"],
}


class _Row(NamedTuple):
  kernel: str
  host: str
  type: str
  size: str
  threads: str
  passes: str
  op: str
  peer: str
  op_seconds: float
  peer_seconds: float
  ratio: timing.Ratio

  def cells(self) -> list[str]:
    times = map(timing.duration, (self.op_seconds, self.peer_seconds))
    mode = self.op.removeprefix("op, ")
    return [*self[:6], mode, self.peer, *times, str(self.ratio)]


def add_options(parser: argparse.ArgumentParser) -> None:
  """Adds the filters."""
  group = parser.add_argument_group("plain kernels")
  for name, choices in _FILTERS.items():
    group.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
  group.add_argument(
    "--seconds", type=float, default=0.08, help="To time each row."
  )
  group.add_argument(
    "--worst", type=int, default=40, help="How many rows to print."
  )


def _rows(
  options: argparse.Namespace,
  libraries: dict[str, str],
  host: str,
  threads: str,
) -> Iterator[_Row]:
  child = children.Child("tools.benchmarks.plain_worker", host, threads)
  with contextlib.closing(child):
    for name, size, dtype, passes in itertools.product(
      options.kernel, options.size, options.type, options.passes
    ):
      kernel = plain_peers.KERNELS[name]
      if kernel.is_held_out and passes == "both":
        continue
      labels = name, host, dtype, size, threads, passes
      case = name, libraries[kernel.source], size == "large"
      try:
        found = child.ask(case, dtype, passes == "both", options.seconds)
      except AssertionError as error:
        sys.exit(f"FAILED {', '.join(labels)}: {error}")
      row = _Row(*labels, *found)
      print(*row.cells(), sep="  ", file=sys.stderr)
      yield row


def _summarize(rows: Sequence[_Row], worst: int) -> None:
  rows = sorted(rows, key=lambda x: -x.ratio.median)
  measure.heading(
    f"Plain kernels: the worst {min(worst, len(rows))} of {len(rows)} ratios",
    *map(str.title, _FILTERS),
    *("Ours", "Fastest peer", "Our time", "Its time", "Ratio (95% interval)"),
  )
  for row in rows[:worst]:
    measure.row(*row.cells())

  def line(title: str, own: Sequence[_Row]) -> None:
    cells = []
    for size in "large", "small":
      ratios = [x.ratio.median for x in own if x.size == size]
      figures = statistics.geometric_mean, max
      cells += [f"{f(ratios):.2f}" if ratios else "" for f in figures]
    if own:
      measure.row(title, *cells)

  held_out = [x for x in rows if plain_peers.KERNELS[x.kernel].is_held_out]
  tuned = [x for x in rows if x not in held_out]
  measure.heading(
    "Plain kernels: geometric means of the ratios, and the worst",
    *("Rows", "Large, mean", "Large, worst", "Small, mean", "Small, worst"),
  )
  for field, values in _FILTERS.items():
    some = rows if field == "kernel" else tuned
    for value in values if field != "size" else ():
      line(f"{field} {value}", [x for x in some if getattr(x, field) == value])
  line("**All with gradients**", tuned)
  line("**All that were held out**", held_out)


def run(options: argparse.Namespace) -> None:
  """Prints the tables, for the hosts that this Python has."""
  rows: list[_Row] = []
  with tempfile.TemporaryDirectory() as folder:
    libraries = {}
    for source in {plain_peers.KERNELS[x].source for x in options.kernel}:
      libraries[source] = f"{folder}/{pathlib.Path(source).stem}.so"
      tf_opkit.build_library(source, libraries[source], root=_ROOT, cuda=False)
    for host, threads in itertools.product(options.host, options.threads):
      if importlib.util.find_spec(host):
        rows += _rows(options, libraries, host, threads)
      else:
        title = hosts.HOSTS[host].title
        print(f"SKIPPED {title}, which this Python lacks.", file=sys.stderr)
  _summarize(rows, options.worst)


if __name__ == "__main__":
  parser = argparse.ArgumentParser(description=__doc__)
  add_options(parser)
  run(parser.parse_args())
