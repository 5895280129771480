"""Whole programs on the simulated GPU, and the defects that need an op."""

import os
import threading
import unittest.mock
from concurrent import futures

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import calling
from tests.simulator import planted
from tf_opkit import testing
from tf_opkit._runtime.opdef import signatures

X = np.float32([-1, 2, 3])

tf.RegisterGradient("SoundOnlyOnGpu")(lambda _, gradient: 2 * gradient)


class TestCase(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.ops = tf_opkit.load_library(planted.library())
    self.double = self.ops.sound_only_on_gpu


class ProgramTest(TestCase):
  @parameterized.parameters(*calling.MODES)
  def test_the_gpu_kernel_runs_among_built_in_ops(self, mode):
    found = calling.run(mode, lambda x: self.ops.absolute(x - 1) + 1, X)
    self.assertAllEqual(found, [5, 3, 5])

  def test_built_in_ops_run_on_the_cpu(self):
    with tf.device("GPU:0"):
      self.assertIn("GPU:0", (y := self.double(X)).device)
      self.assertIn("CPU:0", (y + 1).device)

  def test_variables_and_control_flow(self):
    total = tf.Variable(X)

    @tf.function
    def steps(count):
      for i in tf.range(count):
        total.assign_add(self.double(total) if i % 2 == 0 else -total / 2)
      return tf.map_fn(self.double, total)

    self.assertAllEqual(steps(tf.constant(3)), 9 * X)

  def test_keras_fits_a_dataset_with_its_defaults(self):
    keras.utils.set_random_seed(0)
    doubling = keras.layers.Lambda(
      self.double, output_shape=lambda shape: shape
    )
    layers = [keras.layers.LSTM(2), doubling, keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input([2, 1]), *layers])
    model.compile("sgd", "mse")
    data = tf.data.Dataset.from_tensors((tf.ones([4, 2, 1]), tf.ones([4, 1])))
    losses = model.fit(data.prefetch(1), epochs=3, verbose=0).history["loss"]
    self.assertLess(losses[-1], losses[0])

  def test_xla_runs_on_the_cpu_or_raises(self):
    compiled = tf.function(lambda x: x * x, jit_compile=True)
    with tf.device("GPU:0"):
      self.assertAllEqual(compiled(self.double(X)), 4 * X * X)
      outer = tf.function(lambda x: self.double(compiled(x)))
      self.assertAllEqual(outer(X), 2 * X * X)
      with self.assertRaises(tf.errors.OpError):
        tf.function(self.double, jit_compile=True)(X)

  def test_threads_share_it(self):
    results = {}

    def work(i):
      results[i] = sum(self.ops.sound_on_two_streams(X * i) for _ in range(20))

    threads = [threading.Thread(target=work, args=[i]) for i in range(4)]
    self.ops.sound_on_two_streams(X)
    for action in (threading.Thread.start, threading.Thread.join):
      list(map(action, threads))
    self.assertAllEqual(
      [results[i] for i in range(4)], np.outer(range(4), 40 * X)
    )

  @parameterized.parameters(False, True)
  def test_threads_keep_their_own_host_memory(self, traced):
    op = self.ops.sound_blocking
    op = tf.function(op) if traced else op

    def work(inputs):
      return [op(x) for x in inputs]

    numbers = np.arange(2000, dtype=np.float32).reshape(4, -1, 1)
    with futures.ThreadPoolExecutor(len(numbers)) as pool:
      found = list(pool.map(work, map(tf.unstack, numbers)))
    self.assertAllEqual(np.array(found), 2 * numbers)

  @parameterized.parameters(*calling.MODES)
  def test_the_default_stream_is_the_ops(self, mode):
    op = self.ops.sound_on_default_stream
    self.assertAllEqual(calling.run(mode, lambda x: op(op(x)), X), 4 * X)

  @parameterized.parameters(*calling.MODES)
  def test_the_event_manager_keeps_a_pinned_tensor(self, mode):
    for op in (self.ops.sound_callback, self.ops.sound_blocking):
      self.assertAllEqual(calling.run(mode, op, X), 2 * X)

  def test_a_tensor_that_does_not_fit_is_an_error(self):
    with unittest.mock.patch.dict(os.environ, OPKIT_GPU_MEMORY_MB="1"):
      with self.assertRaises(tf.errors.OpError):
        self.double(tf.zeros([1 << 20]))
    self.assertAllEqual(self.double(X), 2 * X)

  def test_check_op_compares_with_the_cpu(self):
    def check(op):
      return testing.check_op(lambda x: op(x) + 1, [(X,)], gradients=False)

    self.assertIn("GPU", check(self.ops.sound))
    self.assertNotIn("GPU", check(tf.abs))
    for op in (self.ops.absolute, self.ops.changes_input, self.ops.overrun):
      with self.assertRaises(AssertionError):
        check(op)

  def test_a_second_start_does_nothing(self):
    testing.simulate_gpu()
    self.assertLen(tf.config.list_logical_devices("GPU"), 1)

  @parameterized.parameters(0, 9, 2.0, "2")
  def test_a_bad_number_of_devices_is_refused(self, devices):
    with self.assertRaisesRegex(ValueError, "from 1 to 8"):
      testing.simulate_gpu(devices)


class DefectTest(TestCase):
  def fails(self, op, pattern):
    x = X[:0] if op == "EmptyLaunch" else X
    with unittest.mock.patch.dict(
      os.environ, OPKIT_GPU_TIMEOUT="0.2", OPKIT_GPU_SEED="0"
    ):
      with self.assertRaisesRegex(
        tf.errors.OpError, f"Simulated GPU: {pattern}"
      ) as raised:
        getattr(self.ops, signatures.function_name(op))(x)
    self.assertEqual(raised.exception.message.count("Simulated GPU"), 1)
    self.assertAllEqual(self.double(X), 2 * X)

  @parameterized.parameters(*planted.MARKED)
  def test_is_an_error_with_its_line(self, op):
    kind, line = planted.MARKED[op]
    self.fails(op, rf".*planted.cu.cc:{line}: .*\[{kind}\]")

  @parameterized.parameters(
    ("HostInput", ".*thread 0 of block 0 reads the host's memory"),
    ("HostOutput", "Output 0 is in the host's memory"),
    ("Executor", r".*planted.cc:\d+: .*StreamExecutor.*\[unsupported\]"),
  )
  def test_of_the_kernels_class(self, op, pattern):
    self.fails(op, pattern)

  def test_a_kind_can_be_ignored(self):
    with unittest.mock.patch.dict(os.environ, OPKIT_GPU_IGNORE="race,stream"):
      self.assertAllEqual(self.ops.not_waiting(X), 2 * X)


if __name__ == "__main__":
  tf.test.main()
