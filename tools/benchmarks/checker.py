"""How long `opkit check` takes for an op that is sound."""

import os
import pathlib
import subprocess
import sys

from tools.benchmarks import measure

from tf_opkit._check.fuzz import launch
from tf_opkit._check.fuzz.request import Request
from tf_opkit._toolchain.options import BuildOptions


def _timer(count: int, from_source: bool) -> measure.Timer:
  ops = [f"Twice{i}" for i in range(count)]
  request = Request(str(pathlib.Path(__file__).with_name("peers.so")), ops)
  if from_source:
    source = (
      f"{os.environ['BUILD_WORKSPACE_DIRECTORY']}/tools/benchmarks/peers.cc"
    )
    request = Request("", ops, options=BuildOptions.parse(source))
  return measure.timer(lambda: launch.run(request))


def run() -> None:
  """Prints the table."""
  measure.table("The checker")
  _timer(1, from_source=True)()  # It compiles.
  command = [sys.executable, "-c", "import tensorflow"]
  nothing = Request("", ["NoOp"], budget=0)
  start = measure.timer(lambda: launch.run(nothing))
  measure.compare(
    {"`opkit check` of NoOp, which is its start": start},
    "a process that imports TensorFlow",
    measure.timer(lambda: subprocess.run(command, check=True)),
    rounds=5,
  )
  for way, from_source in {
    "by their binary": False,
    "from source": True,
  }.items():
    ours = {f"`opkit check`, 10 small ops {way}": _timer(10, from_source)}
    measure.compare(ours, "2 of them", _timer(2, from_source), 2, warm_up=False)
