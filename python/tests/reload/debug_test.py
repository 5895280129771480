"""Runs `opkit debug` on programs whose kernels go wrong."""

import os
import pathlib
import shutil
import subprocess
import tempfile

from absl.testing import absltest, parameterized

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
    assert(i != 5);
  }
};
REGISTER_OP("Take").Input("x: float").Input("i: int64").Output("y: float");
REGISTER_KERNEL_BUILDER(Name("Take").Device("CPU"), Take);
"""
# Abseil's tables run partly in TensorFlow's copy of it, which has no sanitizer.
TABLE = """\
#include "absl/container/flat_hash_map.h"
#include "tensorflow/core/framework/op_kernel.h"
using namespace tensorflow;
struct Table : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* c) override {
    absl::flat_hash_map<std::string, int> table;
    for (int i = 0; i < 100; ++i) table[std::to_string(i)] = i;
    int sum = 0;
    for (const auto& entry : table) sum += table.at(entry.first);
    c->set_output(0, Tensor(sum));
  }
};
REGISTER_OP("Table").Output("y: int32");
REGISTER_KERNEL_BUILDER(Name("Table").Device("CPU"), Table);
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


class DebugTest(parameterized.TestCase):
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

  @parameterized.parameters("g++", "clang++", "g++-14")
  def test_asan_passes_sound_code_that_shares_a_table_with_tensorflow(
    self, name
  ):
    compiler = os.environ.get("GXX_14") if name == "g++-14" else None
    env = {"CXX": compiler or shutil.which(name)}
    if not env["CXX"]:
      self.skipTest(f"there is no {name}")
    if compiler:  # conda's, with its own C++ library.
      env["LD_LIBRARY_PATH"] = str(pathlib.Path(compiler).parents[1] / "lib")
    runtime = f"-print-file-name=libclang_rt.asan-{os.uname().machine}.so"
    if name == "clang++" and b"/" not in subprocess.check_output(
      [name, runtime]
    ):
      self.skipTest("clang has no AddressSanitizer runtime")
    pathlib.Path(self.folder, "table.cc").write_text(TABLE)
    pathlib.Path(self.folder, "table.py").write_text(
      "import tf_opkit\nprint('got', int(tf_opkit.load_sources('table.cc').table()))"
    )
    said = support.opkit(
      "debug", "--asan", "table.py", folder=self.folder, env=env
    )
    self.assertIn("got 4950", said)

  def test_an_assert_is_on(self):
    self.assertRegex(
      self.debug("use.py", "5", status=134),
      r"(?s)Assertion `i != 5' failed.*take.cc:11, in ",
    )

  def test_a_sound_run_is_left_alone(self):
    output = self.debug("use.py", "3", "--asan", status=7)
    self.assertIn("got 2.0", output)
    self.assertNotIn("opkit debug", output)

  def test_a_missing_script_is_named(self):
    self.assertIn("no script 'absent.py'", self.debug("absent.py", status=2))


if __name__ == "__main__":
  absltest.main()
