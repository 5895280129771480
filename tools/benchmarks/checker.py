"""How long `opkit check` takes, start-up included."""

import pathlib

from tools.benchmarks import measure

from tf_opkit._check import launch, request


def _timer(count: int) -> measure.Timer:
  library = str(pathlib.Path(__file__).with_name("peers.so"))
  what = request.Request(library, [f"Twice{i}" for i in range(count)])
  return measure.timer(lambda: launch.run(what))


def run() -> None:
  """Prints the table."""
  measure.table("The checker")
  ours = {
    f"`opkit check`, {count} small ops": _timer(count) for count in (10, 20)
  }
  measure.compare(ours, "2 of them", _timer(2), rounds=2, warm_up=False)
