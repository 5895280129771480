import tensorflow as tf

import tf_opkit


class AwkwardTest(tf.test.TestCase):
  def test_runs(self):
    ops = tf.load_op_library("./awkward.so")
    self.assertAllEqual(ops.awkward(text="route 66"), [66, 0])

  def test_name_without_suffix(self):
    ops = tf_opkit.load_library("in/folder/libwithout_suffix.so")
    self.assertTrue(callable(ops.macro_first))


if __name__ == "__main__":
  tf.test.main()
