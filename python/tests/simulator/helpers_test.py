"""Eigen's GpuDevice and gpu_kernel_helper.h, on a real or the simulated GPU."""

import numpy as np
import tensorflow as tf

import tf_opkit
from tests import calling, support


class HelpersTest(tf.test.TestCase):
  def test_matches_numpy(self):
    calling.require_gpu()
    ops = tf_opkit.load_library(
      support.built("python/tests/simulator/helpers.so")
    )
    for shape in [(1, 3), (30, 70), (3, 1500)]:
      x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
      counts, largest, total, rows = ops.summary(x)
      self.assertAllEqual(counts, (x.reshape(-1, 3) > 0).sum(0))
      self.assertEqual(largest, x.max())
      self.assertAllClose(total, x.sum(), atol=1e-3)
      self.assertAllClose(rows, np.tanh(x).sum(1), atol=1e-3)


if __name__ == "__main__":
  tf.test.main()
