"""Proves that --config=asan can fail."""

import os

from absl.testing import absltest, parameterized

from tests import support


class SanitizerTest(parameterized.TestCase):
  @parameterized.parameters(
    ([1], 0, 0, ""),
    ([1], 1, 1, "AddressSanitizer: heap-buffer-overflow"),
    ([2**31 - 1], 0, 1, "signed integer overflow"),
  )
  def test_finds_a_planted_defect(self, x, i, status, report):
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):
      self.skipTest("it needs --config=asan")
    output = support.in_new_process(
      f"print(tf.load_op_library(library).next_of(tf.raw_ops.DeepCopy(x={x}), {i}))",
      library=support.built("python/tests/testdata/overflow.so"),
      status=status,
    )
    self.assertIn(report or "tf.Tensor(2,", output)


if __name__ == "__main__":
  absltest.main()
