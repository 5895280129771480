"""A library of many ops is checked against one list of kernels, and not op by op."""

import atexit
import functools
import os
import pathlib
import tempfile

from absl.testing import absltest

import tf_opkit
from tests import support

os.environ["OPKIT_CACHE"] = support.CACHE

HEAD = """#include "opkit/op.h"
void Twice(opkit::Input<float> x, opkit::Output<float> y) { y[0] = 2 * x[0]; }
"""
OP = """OPKIT_OP("{}").Input("x: float").Output("y: float")
    .Shape(opkit::Elementwise).Kernels(Twice);
"""
FOLDER = tempfile.TemporaryDirectory()
atexit.register(FOLDER.cleanup)


@functools.cache
def built(prefix):
  """Returns a library of 20 ops. Only the name of the last has no prefix."""
  names = [*(f"{prefix}{i}" for i in range(19)), "Shared"]
  source = pathlib.Path(FOLDER.name, f"{prefix}.cc")
  source.write_text(HEAD + "".join(map(OP.format, names)))
  return tf_opkit.build_library(source, source.with_suffix(".so"), cuda=False)


class ManyOpsTest(absltest.TestCase):
  def test_tensorflow_alone_refuses_a_taken_name(self):
    support.in_new_process(
      """
      import unittest
      ops = tf.load_op_library(first)
      with unittest.TestCase().assertRaisesRegex(
        tf.errors.OpError, "Shared is registered already"
      ):
        tf.load_op_library(second)
      assert ops.shared(1.0) == ops.first18(1.0) == 2
      """,
      first=built("First"),
      second=built("Second"),
    )

  def test_the_loader_sees_kernels_that_it_did_not_load(self):
    support.in_new_process(
      """
      from tf_opkit._binary import elf, record
      from tf_opkit._load import clashes, registry
      from tf_opkit._opdef import contents
      assert not clashes._has_op_libraries()
      tf.load_op_library(first)
      assert clashes._has_op_libraries()
      own = record.read(elf.Elf(first)).contents
      found = map(contents.Kernel.parse, registry.kernel_defs(*own.ops))
      assert sorted(kernel.op for kernel in found) == sorted(own.ops)
      """,
      first=built("First"),
    )

  def test_each_op_gets_one_kernel_for_xla_however_often_it_is_served(self):
    support.in_new_process(
      """
      import tf_opkit
      from tensorflow.python.framework import kernels
      from tf_opkit._binary import elf
      from tf_opkit._load import tensorflow
      tensorflow.serve(elf.Elf(path), path, tf_opkit.load_library(path))
      for op in "First0", "Shared":
        found = kernels.get_registered_kernels_for_op(op).kernel
        devices = sorted(kernel.device_type for kernel in found)
        assert devices == ["CPU", "XLA_CPU_JIT", "XLA_GPU_JIT"], devices
      """,
      path=built("First").resolve(),
    )


if __name__ == "__main__":
  absltest.main()
