import tensorflow as tf


class FactTest(tf.test.TestCase):
  def test_tensorflows_own_user_op(self):
    self.assertEqual(tf.compat.v1.user_ops.my_fact().numpy(), b"0! == 1")


if __name__ == "__main__":
  tf.test.main()
