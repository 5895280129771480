import numpy as np
import tensorflow as tf

from tests import calling
from tf_opkit.examples import cuda_op


class CudaOpTest(tf.test.TestCase):
  def setUp(self):
    super().setUp()
    calling.require_gpu()

  def test_runs_on_the_gpu(self):
    for size in (0, 1, 1025, 3_000_001):
      x = np.arange(size, dtype=np.int32)
      with tf.device("GPU:0"):
        y = cuda_op.add_one(x)
      self.assertIn("GPU:0", y.device)
      self.assertAllEqual(y, x + 1)

  def test_waits_for_a_slow_producer(self):
    with tf.device("GPU:0"):
      ones = tf.ones([4096, 4096])
      y = cuda_op.add_one(tf.cast(ones @ ones, tf.int32))
    self.assertAllEqual(np.unique(y), [4097])


if __name__ == "__main__":
  tf.test.main()
