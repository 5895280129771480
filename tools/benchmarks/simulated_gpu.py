"""The simulated GPU, beside the same ops' CPU kernels. It needs nvcc.

It runs in a process of its own, as the simulator must start before the first op.
"""

import os
import pathlib
import resource
import subprocess
import sys

from tools.benchmarks import measure, needs

from tf_opkit._check.fuzz.request import Request
from tf_opkit._toolchain.options import BuildOptions

_SOURCE = pathlib.Path(__file__).with_name("simulated_ops.cu.cc")
_ELEMENTS = 1 << 24


def _peak_bytes() -> int:
  return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _measure() -> None:
  import tensorflow as tf

  import tf_opkit
  from tf_opkit import testing
  from tf_opkit._check.fuzz import launch

  testing.simulate_gpu()
  ops = tf_opkit.load_sources(_SOURCE)

  def timer(op: str, x: tf.Tensor, device: str) -> measure.Timer:
    def work() -> None:
      with tf.device(device):
        getattr(ops, op)(x)

    return measure.timer(work)

  vector, matrix = tf.random.normal([_ELEMENTS]), tf.random.normal([256, 256])
  ops.affine(vector[:1])
  before = _peak_bytes()
  seconds = min(timer("affine", vector, "GPU:0")() for _ in range(3))
  growth = (_peak_bytes() - before) / (2 * 4 * _ELEMENTS)

  measure.table("The simulated GPU")
  for title, op, x in [
    (f"2x + 1, {_ELEMENTS:,} threads", "affine", vector),
    ("The same, 1 thread", "affine", vector[:1]),
    ("A tiled product of 256 x 256 matrices", "matrix_square", matrix),
  ]:
    ours = {title: timer(op, x, "GPU:0")}
    measure.compare(ours, "a plain loop on the CPU", timer(op, x, "CPU:0"), 5)

  def check(op: str) -> measure.Timer:
    what = Request("", [op], options=BuildOptions.parse(_SOURCE))
    return measure.timer(lambda: launch.run(what))

  ours = {
    "`opkit check` of 2x + 1, from source, once compiled": check("Affine")
  }
  measure.compare(ours, "with no GPU kernel", check("AffineOnCpu"), 3)
  print(
    f"\nThat is {_ELEMENTS / seconds / 1e6:.0f} million threads a second, in "
    f"{growth:.1f} times the memory of the two tensors."
  )


def run() -> None:
  """Prints the table."""
  if not needs.nvcc("the simulated GPU"):
    return
  path = os.pathsep.join(sys.path)
  subprocess.run(
    [sys.executable, __file__],
    env=os.environ | {"PYTHONPATH": path},
    check=True,
  )


if __name__ == "__main__":
  _measure()
