"""What must hold of the libraries together."""

import random
import re

import tensorflow as tf
from absl.testing import parameterized

from tests import generated, support
from tf_opkit import _bundled, tutorial
from tf_opkit._binary import elf, record
from tf_opkit.examples import zero_out_op_2
from tf_opkit.fixtures import faults, test_ops

FOLDERS = list(generated.wrappers().values())


class AllOpsTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.parameters(range(3))
  def test_load_in_any_order_beside_tensorflows_own(self, seed):
    support.in_new_process(
      """
        from tensorflow.python.framework import test_ops as theirs
        from tf_opkit import _bundled
        ops = {folder: _bundled.functions(folder, __name__) for folder in folders}
        for version in "123":
          zeroed = ops[f"examples/zero_out_{version}"]["zero_out"]([2, 1])
          assert zeroed.numpy().tolist() == [2, 0]
        assert ops["fixtures/test_ops"]["kernel_label"]() == theirs.kernel_label()
        """,
      folders=random.Random(seed).sample(FOLDERS, len(FOLDERS)),
    )

  def test_saved_model_opens_in_a_new_process(self):
    def compute(x):
      x = faults.delay(tutorial.custom_add(tutorial.add1(x), x), 1000)
      with test_ops.kernel_labels({"KernelLabel": "overload_1"}):
        return zero_out_op_2.zero_out(x), test_ops.kernel_label()

    model = tf.Module()
    model.compute = tf.function(
      compute, input_signature=[tf.TensorSpec([1, 1, 1, None])]
    )
    folder = self.create_tempdir().full_path
    tf.saved_model.save(model, folder)
    output = support.in_new_process(
      """
        from tf_opkit import tutorial
        from tf_opkit.examples import zero_out_op_2
        from tf_opkit.fixtures import faults
        from tf_opkit.fixtures import test_ops
        y, label = tf.saved_model.load(folder).compute([[[[2.0, 3.0]]]])
        print(y.numpy().tolist(), label.numpy().decode())
        """,
      folder=folder,
    )
    self.assertEqual(output, "[[[[5.0, 0.0]]]] My label is: overload_1\n")

  def test_the_package_alone_loads_no_op_library(self):
    output = support.in_new_process(
      "import tf_opkit; print(open('/proc/self/maps').read())"
    )
    self.assertIn("libtensorflow_framework", output)
    self.assertNotIn("/tf_ops/", output)

  @parameterized.parameters(*FOLDERS)
  def test_needs_nothing_of_cuda_at_run_time(self, folder):
    library = elf.Elf(str(_bundled.path(folder)))
    self.assertEmpty(
      [name for name in library.needed if name.startswith("libcu")]
    )
    self.assertEmpty(
      re.findall(rb"\0(_*cuda[A-Z]\w+)", library.section(".dynstr"))
    )

  @parameterized.parameters(*FOLDERS)
  def test_loads_without_a_trial_process(self, folder):
    self.assertTrue(
      record.read(elf.Elf(str(_bundled.path(folder)))).self_contained
    )

  def test_demo(self):
    output = support.in_new_process(
      "from tf_opkit._cli import demo; demo.main()"
    )
    self.assertStartsWith(
      output, "My label is: default\nMy label is: overload_1\n"
    )
    for text in [
      "-> [5. 0. 0. 0. 0.], gradient [1. 0. 0. 0. 0.]",
      "[[[[ 0 11 22 33]]]]",
      "created: exists = True\nResource destroyed: exists = False",
      "DevicePlacement: /job:localhost",
      "caught DataLossError",
    ]:
      self.assertIn(text, output)
    self.assertGreaterEqual(int(re.search(r"took (\d+) ms", output)[1]), 200)


if __name__ == "__main__":
  tf.test.main()
