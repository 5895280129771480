"""What `load_library` adds to `tf.load_op_library`, in a new process each time."""

import functools
import os
import subprocess
import sys

from tools.benchmarks import measure

from tf_opkit._runtime import bundled

_PROGRAM = """
import sys, time, tensorflow as tf, tf_opkit
start = time.perf_counter()
{load}(sys.argv[1])
print(time.perf_counter() - start)
"""


def _seconds(load: str, folder: str) -> float:
  command = [
    sys.executable,
    "-c",
    _PROGRAM.format(load=load),
    str(bundled.path(folder)),
  ]
  # With bytecode, as an installed package has.
  env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
  return float(
    subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL)
  )


def run() -> None:
  """Prints the table."""
  measure.table("Loading")
  for work, folder in [
    ("2 ops", "tutorial/add1"),
    ("107 ops", "fixtures/test_ops"),
  ]:
    measure.compare(
      {
        f"`load_library`, {work}": functools.partial(
          _seconds, "tf_opkit.load_library", folder
        )
      },
      "`tf.load_op_library`",
      functools.partial(_seconds, "tf.load_op_library", folder),
      rounds=5,
    )
