"""What `benchmark_op` returns: as data, as a table and as a plot."""

import collections
import dataclasses
import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from tf_opkit._bench import plot, timing

FORWARD, BOTH = "forward", "forward and backward"
_TIE = 0.05  # The timer cannot tell a smaller difference.
_WIDE = 2  # The ratio of an interval's ends that shows a busy machine.
_WIDTH = 100


@dataclasses.dataclass(frozen=True)
class Row:
  """The op's time beside the reference's.

  Attributes:
    sample: The index of the sample that the inputs come from.
    inputs: Their types and shapes.
    host: The framework.
    passes: "forward", or "forward and backward".
    mode: How the op ran.
    seconds: The median time of a call.
    bytes_per_second: The size of the inputs, outputs and gradients, over that time.
    copy_bytes_per_second: The same for one thread's `memcpy`.
    reference_mode: How the reference ran, or None if it did not.
    reference_seconds: The median time of its call, or None.
    ratio: The op's time over the reference's, with a 95% interval, or None.
  """

  sample: int
  inputs: str
  host: str
  passes: str
  mode: str
  seconds: float
  bytes_per_second: float
  copy_bytes_per_second: float
  reference_mode: str | None = None
  reference_seconds: float | None = None
  ratio: timing.Ratio | None = None


@dataclasses.dataclass(frozen=True)
class SlowLoop:
  """A loop that takes much of the op's time, and does not use the CPU's best vectors.

  Attributes:
    file: Its source, or its library if that has no line numbers.
    line: The line at fault, or 0.
    function: With no line, the function that it is in.
    cause: "math", "call", "reduction", "atomic", "scalar" or "serial".
    text: The cause in words, and what to do.
    share: How much of the library's CPU time it takes.
  """

  file: str
  line: int
  function: str
  cause: str
  text: str
  share: float


def _aligned(rows: Sequence[Sequence[str]], texts: int) -> list[str]:
  """Pads cells. The first `texts` columns are to the left, and empty ones vanish."""
  columns = [
    [x.ljust(width) if i < texts else x.rjust(width) for x in column]
    for i, column in enumerate(zip(*rows, strict=True))
    if any(column[1:])
    for width in [max(map(len, column))]
  ]
  return [f"  {'  '.join(x)}".rstrip() for x in zip(*columns, strict=True)]


def _table(rows: Sequence[Row]) -> list[str]:
  titles = "Host", "Passes", "Mode", "Op", "Reference", "Ratio (95%)"
  cells = [
    [
      *(x.host, x.passes, _mode(x), timing.duration(x.seconds)),
      timing.duration(x.reference_seconds) if x.reference_seconds else "",
      str(x.ratio or ""),
      *(
        f"{y / 1e9:.2f}" for y in (x.bytes_per_second, x.copy_bytes_per_second)
      ),
    ]
    for x in rows
  ]
  return _aligned([[*titles, "GB/s", "Copy's"], *cells], 3)


def _mode(row: Row) -> str:
  is_same = row.reference_mode in (None, row.mode)
  return row.mode if is_same else f"{row.mode} / {row.reference_mode}"


def _by_inputs(rows: Sequence[Row]) -> dict[str, list[Row]]:
  found = collections.defaultdict(list)
  for row in rows:
    found[f"{row.inputs}, from sample {row.sample}"].append(row)
  return found


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
  return textwrap.fill(
    text,
    _WIDTH,
    initial_indent=first,
    subsequent_indent=rest,
    break_long_words=False,
    break_on_hyphens=False,
  )


@dataclasses.dataclass(repr=False)
class Report:
  """The result of `benchmark_op`. Printing it gives the tables.

  Attributes:
    rows: One for each size, host, pass and mode.
    fastest: For the largest inputs of each type, in each host and pass, the op's
      fastest mode beside the reference's fastest.
    slow_loops: Where the op loses time, the worst first.
    left_out: What was not timed or examined, and why.
  """

  rows: list[Row] = dataclasses.field(default_factory=list)
  fastest: list[Row] = dataclasses.field(default_factory=list)
  slow_loops: list[SlowLoop] = dataclasses.field(default_factory=list)
  left_out: list[str] = dataclasses.field(default_factory=list)

  @property
  def verdict(self) -> str:
    """Whether the op is worth having, in a sentence."""
    ratios = [x.ratio for x in self.fastest if x.ratio]
    if not ratios:
      return (
        "No reference was timed, so this cannot say whether the op is worth having. "
        "Give as the reference what you would write without the op."
      )
    # However wide an interval is, it is clear if it is far from 1.
    unclear = [
      x
      for x in ratios
      if x.high > _WIDE * x.low and x.low < _WIDE and x.high > 1
    ]
    if 2 * len(unclear) >= len(ratios):
      return (
        "The times vary too much for a verdict. Try again on an idle machine, or "
        "allow more seconds."
      )
    wins = sum(x.high < 1 and x.median < 1 - _TIE for x in ratios)
    losses = sum(x.low > 1 and x.median > 1 + _TIE for x in ratios)
    if wins and losses:
      word = (
        f"faster in {wins} and slower in {losses} of {len(ratios)} comparisons"
      )
    elif count := wins or losses:
      word = "faster" if wins else "slower"
      word += f" in {count} of {len(ratios)} comparisons" * (
        count < len(ratios)
      )
    else:
      word = "neither clearly faster nor clearly slower"
    medians = [x.median for x in ratios]
    span = " to ".join(dict.fromkeys(f"{f(medians):.2f}" for f in (min, max)))
    return (
      f"On the largest inputs, the op is {word}. It takes {span} times the time of "
      "the reference's fastest mode."
    )

  def _paragraphs(self) -> Iterator[Sequence[str]]:
    for title, rows in _by_inputs(self.rows).items():
      yield [title, *_table(rows)]
    for title, rows in _by_inputs(self.fastest).items():
      yield [f"The fastest mode of each, on {title}", *_table(rows)]
    if self.left_out:
      yield ["Left out:", *(_wrapped(x, "- ", "  ") for x in self.left_out)]
    for loop in self.slow_loops:
      place = (
        f"{loop.file}:{loop.line}"
        if loop.line
        else f"{loop.file}, {loop.function}"
      )
      yield [
        f"{place}: a slow loop, with {loop.share:.0%} of the kernels' time",
        _wrapped(loop.text, "  ", "  "),
      ]
    yield [_wrapped(self.verdict)]

  def __repr__(self) -> str:
    return "\n\n".join(map("\n".join, self._paragraphs()))

  def as_json(self) -> str:
    """Returns the fields and the verdict, as `opkit bench --json` prints them."""
    data: dict[str, Any] = dataclasses.asdict(self) | {"verdict": self.verdict}
    for row in data["rows"] + data["fastest"]:
      row["ratio"] = row["ratio"] and row["ratio"]._asdict()
    return json.dumps(data, indent=2)

  def as_svg(self) -> str:
    """Returns the ratios as bars. With no reference, they are to a copy's time."""
    has_ratios = any(x.ratio for x in self.rows)
    tables = {
      title: {
        f"{x.host}, {x.passes}, {_mode(x)}": x.ratio
        or timing.Ratio(*[x.copy_bytes_per_second / x.bytes_per_second] * 3)
        for x in rows
        if x.ratio or (x.bytes_per_second and not has_ratios)
      }
      for title, rows in _by_inputs(self.rows).items()
    }
    return plot.svg(tables, "the reference" if has_ratios else "a copy")
