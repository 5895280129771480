"""Runs `opkit debug` on programs whose kernels go wrong."""

import os
import pathlib
import tempfile

from absl.testing import absltest

from tests import support

SOURCE = """\
#include "tensorflow/core/framework/op_kernel.h"
using namespace tensorflow;
static float Pick(const float* x, int64_t i) {
  return 2 * x[i];
}
struct Take : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* c) override {
    const int64_t i = c->input(1).scalar<int64_t>()();
    c->set_output(0, Tensor(Pick(c->input(0).flat<float>().data(), i)));
  }
};
REGISTER_OP("Take").Input("x: float").Input("i: int64").Output("y: float");
REGISTER_KERNEL_BUILDER(Name("Take").Device("CPU"), Take);
"""
SCRIPT = """\
import sys, tensorflow as tf, tf_opkit
ops = tf_opkit.load_sources("take.cc")
def test_far():
  tf.function(ops.take)(tf.ones(16), tf.constant(2**40))
if __name__ == "__main__":
  print("got", ops.take(tf.ones(16), int(sys.argv[1])).numpy())
  sys.exit(7)
"""
KERNEL = r"Kernel .*\n  take.cc:10, in .*Compute\n.*\n  take.cc:4, in Pick\n    return 2 \* x\[i\];\n"


class DebugTest(absltest.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.folder = cls.enter_context(
      tempfile.TemporaryDirectory(" é", dir=os.environ.get("TEST_TMPDIR"))
    )
    pathlib.Path(cls.folder, "take.cc").write_text(SOURCE)
    pathlib.Path(cls.folder, "use.py").write_text(SCRIPT)

  def debug(self, *arguments, status):
    return support.opkit("debug", *arguments, folder=self.folder, status=status)

  def test_a_crash_shows_both_stacks(self):
    self.assertRegex(
      self.debug("use.py", str(2**40), status=139),
      rf"Python .*\n  use.py:6, in <module>\n    print.*\n{KERNEL}Segmentation fault\n$",
    )

  def test_under_pytest_and_in_a_graph(self):
    self.assertRegex(
      self.debug("-m", "pytest", "-q", "use.py", status=139),
      rf"Python .*\n  use.py:4, in test_far\n.*\n{KERNEL}",
    )

  def test_asan_sees_a_near_miss(self):
    self.assertRegex(
      self.debug("--asan", "use.py", "20", status=134),
      rf"use.py:6.*\n.*\n{KERNEL}.*heap-buffer-overflow, READ of size 4, located 16 bytes",
    )

  def test_a_sound_run_is_left_alone(self):
    output = self.debug("use.py", "3", "--asan", status=7)
    self.assertIn("got 2.0", output)
    self.assertNotIn("opkit debug", output)

  def test_a_missing_script_is_named(self):
    self.assertIn("no script 'absent.py'", self.debug("absent.py", status=2))


if __name__ == "__main__":
  absltest.main()
