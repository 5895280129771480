"""The comparisons that the fuzzer and `check_op` share."""

from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

from tf_opkit._check.compare import sample
from tf_opkit._check.core import comparison, tolerances


def across_devices(on_gpu, on_cpu, inputs=()):
  tolerance = tolerances.across_devices(inputs)
  return comparison.difference([on_gpu], [on_cpu], tolerance, "on the CPU")


class CoreTest(parameterized.TestCase):
  @parameterized.parameters(np.float32, np.float64)
  def test_a_gpu_may_sum_in_another_order(self, dtype):
    terms = np.random.default_rng(0).normal(size=(64, 70_001)).astype(dtype)
    in_order, pairwise = terms.cumsum(1)[:, -1], terms.sum(1)
    self.assertFalse(np.array_equal(in_order, pairwise))
    self.assertEmpty(across_devices(pairwise, in_order))
    self.assertNotEmpty(across_devices(terms[:, 1:].sum(1), in_order))

  def test_a_gpu_may_fuse_a_multiply_with_an_add(self):
    x = np.random.default_rng(0).normal(0, 100, 100).astype(np.float32)
    offset = np.where(np.arange(100) % 2, x * x, 1)
    fused = (x.astype(float) * x - offset).astype(np.float32)
    self.assertGreater(np.abs(fused[1::2]).max(), 1e-4)
    self.assertEmpty(across_devices(fused, x * x - offset))

  @parameterized.parameters(1e-20, 1e-6, 1, 1e6)
  def test_a_gpu_result_that_is_half_a_percent_off(self, scale):
    y = np.float32([1, 2]) * np.float32(scale)
    self.assertRegex(
      across_devices(y * np.float32([1, 1.005]), y),
      "Element 1 of output 0 .* on the CPU. 1 of 2 elements differ",
    )

  def test_an_output_that_is_all_rounding_error(self):
    on_gpu, on_cpu = np.float32([3e-7]), np.float32([1e-7])
    tolerance = tolerances.across_devices([], least_scale=0.1)
    self.assertEmpty(comparison.difference([on_gpu], [on_cpu], tolerance))
    self.assertNotEmpty(across_devices(on_gpu, on_cpu))

  def test_a_float64_kernel_that_computes_in_float32(self):
    x = np.linspace(1, 2, 20)
    rounded = x.astype(np.float32)
    self.assertNotEmpty(across_devices(rounded.astype(float), x, [x]))
    self.assertEmpty(across_devices(rounded.astype(float), x, [rounded]))

  def test_check_op_is_lenient_only_where_a_gpu_may_have_run(self):
    def compare(has_gpu, on_cpu=False, rtol=None):
      case = sample.Sample(tf.abs, 0, (1.0,), rtol, rtol)
      with mock.patch.object(sample, "has_gpu", return_value=has_gpu):
        case.compare([tf.constant(1.0005)], [1.0], on_cpu=on_cpu)

    compare(True)
    for arguments in (False,), (True, True), (True, False, 1e-5):
      with self.assertRaisesRegex(AssertionError, "Element 0"):
        compare(*arguments)

  def test_a_changed_input_is_found_bit_for_bit(self):
    before = [np.float32([np.nan, 0])]
    self.assertEmpty(comparison.input_change(before, [tf.constant(before[0])]))
    self.assertNotEmpty(
      comparison.input_change(before, [tf.constant(-before[0])])
    )


if __name__ == "__main__":
  absltest.main()
