"""The simulated GPU's counters, and the limits that ptxas applies to a build."""

import functools
import os
import pathlib
import re

import tensorflow as tf
from absl.testing import absltest, parameterized

import tf_opkit
from tests import support
from tf_opkit._simulator import counters
from tf_opkit._toolchain import simulated

os.environ["OPKIT_CACHE"] = support.CACHE

SOURCE = pathlib.Path(__file__).with_name("counted.cu.cc")
NUMBERS = {
  found[1]: number
  for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
  if (found := re.search(r"\S  // ([a-z ]+)$", line))
}


@functools.cache
def ops():
  return tf_opkit.load_sources(SOURCE)


def call():
  with tf.device("GPU:0"):
    ops().counted(tf.ones(4096))


@functools.cache
def launches():
  with counters.collect() as found:
    call()
  return found


def line_of(name):
  (line,) = (
    line
    for launch in launches()
    for place, line in launch.lines.items()
    if place.endswith(f"{SOURCE.name}:{NUMBERS[name]}")
  )
  return line


class CountersTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    if not simulated.is_on():
      self.skipTest("this needs the simulated GPU")

  # Patterns has two warps.
  @parameterized.parameters(
    ("copy", {"load_sectors": 512, "ideal_load_sectors": 512}),
    ("copy", {"store_requests": 128, "store_sectors": 512}),
    ("fill", {"shared_requests": 66, "bank_conflicts": 0}),
    ("unaligned", {"load_sectors": 10, "ideal_load_sectors": 8}),
    ("strided", {"load_requests": 2, "load_sectors": 64}),
    ("broadcast", {"load_sectors": 2, "ideal_load_sectors": 2}),
    ("store", {"store_sectors": 16, "ideal_store_sectors": 8}),
    ("column", {"shared_requests": 2, "bank_conflicts": 62}),
    ("padded", {"shared_requests": 2, "bank_conflicts": 0}),
    ("pairs", {"shared_requests": 2, "bank_conflicts": 0}),
    ("vector", {"shared_requests": 2, "bank_conflicts": 0}),
    ("spaced vector", {"shared_requests": 2, "bank_conflicts": 8}),
    ("constant", {"constant_requests": 2, "constant_addresses": 8}),
    ("local", {"local_requests": 2}),
    ("odd lanes", {"branches": 2, "divergent_branches": 2}),
    ("whole warp", {"branches": 2, "divergent_branches": 0}),
    ("one address", {"atomic_conflicts": 30, "busiest_address": 32}),
    ("own address", {"atomic_lanes": 32, "atomic_conflicts": 0}),
  )
  def test_counts_of_a_line(self, name, wanted):
    line = line_of(name)
    self.assertEqual({x: getattr(line, x) for x in wanted}, wanted)

  def test_half_of_the_lanes_idle_in_a_divergent_branch(self):
    line = line_of("one address")
    self.assertEqual(2 * line.active_lanes, line.live_lanes)

  def test_every_line_is_the_users(self):
    for launch in launches():
      for place in [launch.place, *launch.lines]:
        self.assertIn(f"{SOURCE.name}:", place)

  def test_a_launch_has_what_ptxas_reports(self):
    launch = launches()[-1]
    self.assertEndsWith(launch.place, f":{NUMBERS['launch']}")
    self.assertEqual(
      (launch.kernel, launch.grid, launch.block),
      ("Patterns", (1, 1, 1), (64, 1, 1)),
    )
    self.assertBetween(launch.registers, 8, 64)
    self.assertEqual((launch.stack_bytes, launch.spill_store_bytes), (32, 0))
    self.assertEqual(launch.static_shared_bytes, 4 * 33 * 64)
    # 164 KiB hold three blocks of 8,448 + 40,000 + 1,024 bytes.
    self.assertEqual(launch.resident_warps, 6)

  def test_only_the_launches_in_the_block_count(self):
    call()
    with counters.collect() as found:
      with self.assertRaisesRegex(RuntimeError, "already"), counters.collect():
        pass
    self.assertEmpty(found)

  def test_too_much_static_shared_memory_does_not_build(self):
    source = self.create_tempfile(
      "large.cu.cc",
      "__global__ void Large(int* p) {\n"
      "  __shared__ int tile[12289];\n"
      "  tile[*p] = 1; __syncthreads(); *p = tile[0];\n"
      "}\n",
    )
    with self.assertRaisesRegex(tf_opkit.BuildError, "too much shared data"):
      tf_opkit.load_sources(source.full_path)


if __name__ == "__main__":
  absltest.main()
