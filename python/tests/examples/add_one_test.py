import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import calling
from tf_opkit.examples import cuda_op


class AddOneTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.product(
    mode=calling.MODES, shape=[(), (0,), (2, 3), (600_001,)]
  )
  def test_matches_numpy(self, mode, shape):
    x = np.asarray(np.random.default_rng(0).integers(-99, 99, shape, np.int32))
    self.assertAllEqual(calling.run(mode, cuda_op.add_one, x), x + 1)

  def test_wraps_around(self):
    self.assertAllEqual(cuda_op.add_one([2**31 - 1]), [-(2**31)])


if __name__ == "__main__":
  tf.test.main()
