"""What a fault point costs, unarmed and under load."""

import functools
import os
import pathlib
import time
from collections.abc import Callable
from concurrent import futures

import tensorflow as tf
from tools.benchmarks import measure

import tf_opkit
from tf_opkit.fixtures import faults

_Op = Callable[[tf.Tensor], tf.Tensor]


def _point(x: tf.Tensor) -> tf.Tensor:
  return faults.point(x, "benchmark")


def _chain(op: _Op, length: int) -> Callable[[], object]:
  def body(x: tf.Tensor) -> tf.Tensor:
    for _ in range(length):
      x = op(x)
    return x

  x = tf.ones([1000])
  return functools.partial(
    tf.function(body, autograph=False).get_concrete_function(x), x
  )


def _threads() -> int:
  return len(os.listdir("/proc/self/task"))


def _resident_megabytes() -> float:
  pages = int(pathlib.Path("/proc/self/statm").read_bytes().split()[1])
  return pages * os.sysconf("SC_PAGESIZE") / 1e6


def run() -> None:
  """Prints the tables."""
  peers = tf_opkit.load_library(pathlib.Path(__file__).with_name("peers.so"))
  measure.table("Fault points")
  for length, peer, op in [
    (1, "a stateful op that does nothing", peers.nothing),
    (1000, "the same", peers.nothing),
    (1000, "the same, asynchronous", peers.async_nothing),
  ]:
    measure.compare(
      {
        f"a `tf.function` with a chain of {length}, unarmed": measure.timer(
          _chain(_point, length)
        )
      },
      peer,
      measure.timer(_chain(op, length)),
    )

  with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    one = tf.constant(1.0)
    fan_out = session.make_callable(
      tf.group([_point(one) for _ in range(10_000)])
    )
    with faults.inject("benchmark", delay_micros=500_000):
      measure.compare(
        {"10,000 concurrent delays of 500 ms": measure.timer(fan_out)},
        "one sleep of 500 ms",
        measure.timer(lambda: time.sleep(0.5)),
        rounds=5,
      )
    with (
      futures.ThreadPoolExecutor(1) as pool,
      faults.hold("benchmark") as gate,
    ):
      pool.submit(int).result()
      idle = _threads()
      pool.submit(fan_out)
      gate.wait_for(10_000)
      print(
        f"\nThreads: {idle} when idle, {_threads()} with 10,000 calls parked."
      )

    def growth() -> float:
      for _ in range(20):
        fan_out()
      before = _resident_megabytes()
      for _ in range(100):
        fan_out()
      return _resident_megabytes() - before

    unarmed = growth()
    with faults.inject("benchmark", delay_micros=1):
      print(
        f"Memory over a million hits: {unarmed:+.1f} MB unarmed, "
        f"{growth():+.1f} MB delayed."
      )
