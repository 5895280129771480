"""opkit/loops.h and opkit/math.h in ops, on the CPU and on a GPU if there is one."""

import functools
import math
import os

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.framework import config

import tf_opkit
from tests import calling, support
from tests.portable import library

os.environ["OPKIT_CACHE"] = support.CACHE
DEVICES = ("CPU", "GPU")


@functools.cache
def load(name="loops", **options):
  if (file := library.TESTDATA / f"{name}.so").exists():
    return tf_opkit.load_library(file)
  return tf_opkit.load_sources(file.with_suffix(".cc"), **options)


def on(device, function, *arguments):
  if device == "GPU":
    calling.require_gpu()
  with tf.device(device):
    return tf.nest.map_structure(np.asarray, function(*arguments))


class ReductionsTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.product(device=DEVICES, dtype=[np.float32, np.int64])
  def test_every_length_around_the_lanes(self, device, dtype):
    random = np.random.default_rng(0)
    for d in (*range(1, 70), 1000, 65536 + 33):
      x = random.integers(-99, 99, (2, d)).astype(dtype)
      stats = np.stack([x.sum(1), x.max(1), x.min(1)] * 2, 1)
      self.assertAllEqual(on(device, load().row_stats, x), stats)

  @parameterized.parameters(*DEVICES)
  def test_nothing_and_nan(self, device):
    empty = on(device, load().row_stats, np.zeros((1, 0), np.float32))
    self.assertAllEqual(empty, [[0, -np.inf, np.inf] * 2])
    x = np.where(np.eye(70), np.nan, 1).astype(np.float32)
    self.assertTrue(np.isnan(on(device, load().row_stats, x)).all())

  @parameterized.parameters(*DEVICES)
  def test_half_types_add_up_in_float(self, device):
    y = on(device, load().row_stats, tf.ones((1, 4096), tf.bfloat16))
    self.assertAllEqual(y.astype(np.float32), [[4096, 1, 1] * 2])

  def test_a_long_sum_stays_accurate(self):
    x = np.full((1, 1 << 24), 0.1, np.float32)
    for found in (
      on("CPU", load().row_stats, x)[0, 0],
      on("CPU", load().loop_total, x),
    ):
      self.assertAllClose(found, x.size * 0.1, rtol=1e-3)


class ScatterTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.product(device=DEVICES, dtype=[np.float16, np.float32])
  def test_matches_numpy(self, device, dtype):
    random = np.random.default_rng(0)
    for n, d, rows in (
      (0, 3, 2),
      (5, 0, 1),
      (9, 45, 300),
      (700, 33, 2),
      (300, 1024, 3),
    ):
      x = random.integers(-3, 4, (n, d)).astype(dtype)
      ids = random.integers(0, rows, n, np.int32)
      y, total, counts = on(device, load().row_scatter, x, ids, rows)
      wanted = np.zeros((rows, d), dtype)
      np.add.at(wanted, ids, x)
      self.assertAllEqual(y, wanted)
      self.assertEqual(total, ids.sum())
      self.assertAllEqual(counts, [(x <= 0).sum(), (x > 0).sum()])

  @parameterized.parameters(*DEVICES)
  def test_half_types_add_up_in_float(self, device):
    x, ids = np.ones((4096, 1), np.float16), np.zeros(4096, np.int32)
    self.assertAllEqual(on(device, load().row_scatter, x, ids, 1)[0], [[4096]])

  @parameterized.parameters(*DEVICES)
  def test_calls_that_are_not_rows_share_one_element(self, device):
    for n in 0, 1, 33, 50000:
      x = np.arange(n, dtype=np.float32) % 7
      self.assertEqual(on(device, load().loop_total, x), x.sum())

  @parameterized.product(device=DEVICES, case=[(7, 7), (-1, 7), (0, 0)])
  def test_a_bad_index_is_the_ops_error(self, device, case):
    bad, rows = case
    x = np.ones((3, 40), np.float32)
    with self.assertRaisesRegex(
      tf.errors.InvalidArgumentError,
      rf"ids has the index {bad}, which is not in \[0, {rows}\)",
    ):
      on(device, load().row_scatter, x, [0, bad, 0], rows)
    self.assertEqual(on(device, load().row_scatter, x, [0, 1, 2], 3)[1], 3)

  @parameterized.product(
    device=DEVICES, dtype=[np.float32, np.float64, np.int64]
  )
  def test_atomic_add_loses_and_repeats_nothing(self, device, dtype):
    x = np.arange(50000, dtype=dtype) % 7
    self.assertEqual(on(device, load().atomic_total, x), x.sum())

  @parameterized.parameters(*DEVICES)
  def test_a_classic_op(self, device):
    bag = load("classic_loops", nvcc_opts=("--extended-lambda",)).classic_bag
    x = np.random.default_rng(0).normal(size=(4, 70)).astype(np.float16)
    ids = np.arange(8000) % 4
    wanted = tf.sigmoid(np.float32(x)).numpy().sum(0) * 2000
    self.assertAllClose(on(device, bag, x, ids), wanted, rtol=2e-3)
    with self.assertRaisesRegex(
      tf.errors.InvalidArgumentError, "index 4, which"
    ):
      on(device, bag, x, ids + 1)


class RepeatabilityTest(tf.test.TestCase):
  def test_equal_bits_with_any_threads(self):
    code = """
      import hashlib, numpy as np, tf_opkit
      tf.config.threading.set_intra_op_parallelism_threads(threads)
      ops = tf_opkit.load_library(file)
      x = np.random.default_rng(0).normal(size=(3000, 333)).astype("f")
      results = [ops.row_stats(x), ops.loop_total(x), ops.maths(x.ravel() ** 2)]
      results += ops.row_scatter(x, np.arange(3000, dtype="i") % 5, 5)
      tf.config.experimental.enable_op_determinism()
      results.append(ops.atomic_total(x))
      print([hashlib.sha1(y.numpy().tobytes()).hexdigest() for y in results])
    """
    printed = {
      support.in_new_process(code, threads=threads, file=library.path("loops"))
      for threads in (1, 2, 7)
    }
    self.assertLen(printed, 1)

  def test_a_deterministic_gpu_repeats_or_refuses(self):
    calling.require_gpu()
    tf.config.experimental.enable_op_determinism()
    self.addCleanup(config.disable_op_determinism)
    x = np.random.default_rng(0).normal(size=(99, 70)).astype(np.float32)
    ids = np.arange(99, dtype=np.int32) % 2
    first = on("GPU", load().row_scatter, x, ids, 2)[0]
    self.assertAllClose(first, [x[::2].sum(0), x[1::2].sum(0)], atol=1e-4)
    self.assertAllEqual(on("GPU", load().row_scatter, x, ids, 2)[0], first)
    self.assertEqual(on("GPU", load().atomic_total, np.int64([1, 2])), 3)
    with self.assertRaisesRegex(
      tf.errors.UnimplementedError, "Use ParallelSum"
    ):
      on("GPU", load().atomic_total, x)


class MathTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.parameters(*DEVICES)
  def test_within_four_ulp(self, device):
    random = np.random.default_rng(0)
    x = np.float32([*random.uniform(-3, 3, 999), *random.uniform(-70, 70, 999)])
    x = np.float32(
      [*x, *10 ** random.uniform(-9, 12, 999), 0, np.inf, -np.inf, np.nan]
    )
    v = np.float64(x)
    with np.errstate(all="ignore"):
      wanted = np.float32(
        [
          *(np.exp(v), np.expm1(v), np.log(v), np.log1p(v), np.tanh(v)),
          *(1 / (1 + np.exp(-v)), list(map(math.erf, v)), np.sqrt(v)),
          *(1 / np.sqrt(v), np.sin(v), np.cos(v), v**3),
        ]
      )
      np.testing.assert_array_max_ulp(on(device, load().maths, x), wanted, 4)


if __name__ == "__main__":
  tf.test.main()
