"""Portable ops under jit_compile=True."""

import ctypes

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tests.portable import library
from tf_opkit._load import adapters

tf.ones([]) + 1  # After this, TensorFlow ignores an ordinary XLA kernel.
ops = tf_opkit.load_library(library.path())
X = np.arange(12, dtype=np.float32).reshape(2, 6)


def compiled(function):
  return tf.function(function, autograph=False, jit_compile=True)


class XlaTest(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.enter_context(tf.device("CPU:0"))  # XLA would compile for any GPU.

  @parameterized.parameters(
    (lambda x: ops.times(x + 1, 3) - 1,),
    (lambda x: ops.times(x[:0]),),
    (lambda x: ops.times(x[0, 1]),),
    (lambda x: ops.times(tf.tile(x, [1000, 100])),),
    (lambda x: tf.transpose(ops.pool(tf.transpose(x)).tops),),
    (lambda x: ops.pool(x, window=3),),
    (lambda x: ops.accumulate([x, x, 2 * x]),),
    (lambda x: ops.total([x, tf.range(3)]),),
    (lambda x: ops.look_up(tf.cast(x, tf.int32), list(range(20, 32))),),
    (lambda x: tf.map_fn(ops.flip, x),),
    *(
      (lambda x, dtype=dtype: ops.flip(tf.cast(x, dtype)),)
      for dtype in (tf.half, tf.bfloat16, tf.bool, tf.uint64, tf.complex128)
    ),
  )
  def test_gives_the_eager_result(self, function):
    x = tf.constant(X)
    tf.nest.map_structure(
      self.assertAllEqual, compiled(function)(x), function(x)
    )

  def test_whenever_it_was_traced(self):
    model = tf.Module()
    model.f = tf.function(ops.times, input_signature=[tf.TensorSpec(None)])
    self.assertAllEqual(model.f(X), 2 * X)
    tf.saved_model.save(model, folder := self.create_tempdir().full_path)
    for function in model.f, tf.saved_model.load(folder).f:
      self.assertAllEqual(compiled(lambda x, f=function: f(x))(X), 2 * X)

  @parameterized.parameters(
    (lambda x: ops.count(), "XLA cannot run Count, as it is stateful"),
    (
      lambda x: ops.fail(tf.shape(x, tf.int64)),
      "size of an output depends on the data",
    ),
    (lambda x: ops.times(x[x > 2]), "opkit_Times.* dynamic dimension"),
    (lambda x: ops.times(x, 0), "Need k != 0"),
    (lambda x: ops.pool(x, 0), "No size is 6/0"),
  )
  def test_says_why_it_cannot(self, function, message):
    with self.assertRaisesRegex((tf.errors.OpError, ValueError), message):
      compiled(function)(X)

  def test_says_when_its_own_part_is_missing(self):
    support.in_new_process(
      """
      import tf_opkit, unittest
      from tf_opkit._build import bundled
      def absent(_):
        raise tf_opkit.BuildError("no compiler")
      bundled.library = absent
      ops = tf_opkit.load_library(path)
      with unittest.TestCase().assertRaisesRegex(
        tf.errors.OpError, "no binary of it, and that could not be built: no compiler"
      ):
        tf.function(ops.times, jit_compile=True)(tf.ones([]))
      assert ops.times(1.0) == 2
      """,
      path=library.path(),
    )

  @parameterized.parameters((0, 1, 1), (0, 9, 9), (1, 0, 1))
  def test_the_adapter_answers_with_the_hosts_version_of_the_ffi(
    self, major, minor, wanted
  ):
    def words(*values):
      return (ctypes.c_uint64 * 8)(*values)

    metadata, api = words(), words(0, 0, 0, 0, major | minor << 32)
    request = words(0, 1, 0, ctypes.addressof(metadata))
    frame = words(0, ctypes.addressof(request), ctypes.addressof(api))
    adapters.own("xla").opkit_ffi_cpu(frame)
    self.assertEqual(metadata[3], wanted << 32)


if __name__ == "__main__":
  tf.test.main()
