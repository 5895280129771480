"""TensorFlow on two simulated GPUs, and on one that is split in two."""

import pathlib
import re

from absl.testing import absltest

from tests import support
from tests.simulator import planted

SOURCE = pathlib.Path(__file__).with_name("two_gpus.cu.cc")

START = """
import keras, numpy as np, tf_opkit
from tf_opkit import testing

def on_each(op, x=(1.0, 2.0)):
  for gpu in tf.config.list_logical_devices("GPU"):
    with tf.device(gpu.name):
      try:
        y = op(x)
        print(y.device[-5:], y.numpy())
      except tf.errors.OpError as error:
        print(error.message.splitlines()[0])
"""


class TwoGpusTest(absltest.TestCase):
  def python(self, code, **options):
    return support.in_new_process(
      START + code, library=planted.library(), source=SOURCE, **options
    )

  def test_what_works_only_on_the_first_gpu_is_found(self):
    marked = {
      found[1]: number
      for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
      if (found := re.search(r";  // (\w+)$", line))
    }
    lines = self.python(
      "testing.simulate_gpu(devices=2)\n"
      "ops = tf_opkit.load_sources(source)\n"
      "for name in names: on_each(lambda x: getattr(ops, 'Two' + name)(x=x))",
      names=[*marked, "Sound", "UploadsOnce"],
    ).splitlines()
    self.assertEqual(lines[::2], ["GPU:0 [3. 6.]"] * 6)
    for line, found in zip(marked.values(), lines[1::2], strict=False):
      self.assertRegex(found, rf"two_gpus.cu.cc:{line}: .*\[wrong-device\]")
    self.assertEqual(lines[-3::2], ["GPU:1 [3. 6.]", "GPU:1 [0. 0.]"])

  def test_classic_ops_use_their_own_gpus_streams(self):
    output = self.python(
      "testing.simulate_gpu()\n"
      "ops = tf_opkit.load_library(library)\n"
      "with tf.device('GPU:1'): x = ops.sound([0.5, 1.0])\n"
      "for op in ops.sound_on_default_stream, ops.sound_on_two_streams, ops.sound_callback:\n"
      "  on_each(op, x)\n"
      "  on_each(tf.function(op), x)",
      env={"OPKIT_GPU_DEVICES": "2"},
    )
    self.assertEqual(output, "GPU:0 [2. 4.]\nGPU:1 [2. 4.]\n" * 6)

  def test_mirrored_strategy_trains_as_one_device_does(self):
    output = self.python("""
testing.simulate_gpu()
testing.simulate_gpu(devices=2)
double = tf_opkit.load_library(library).sound_only_on_gpu
tf.RegisterGradient("SoundOnlyOnGpu")(lambda _, gradient: double(gradient))

def train(strategy, op):
  keras.utils.set_random_seed(0)
  with strategy.scope():
    doubling = keras.layers.Lambda(op, output_shape=lambda shape: shape)
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1), doubling])
    model.compile("sgd", "mse")
  before = model.get_weights()[0]
  x = np.linspace(0, 1, 16, dtype="f")[:, None]
  model.fit(x, 9 * x, batch_size=8, epochs=3, shuffle=False, verbose=0)
  return (model.get_weights()[0] - before).item()

mirrored = tf.distribute.MirroredStrategy()
print(train(mirrored, double), train(tf.distribute.get_strategy(), lambda x: 2 * x))
faulty = tf_opkit.load_sources(source).two_static_buffer
try:
  train(mirrored, lambda x: x + tf.stop_gradient(faulty(x)))
except tf.errors.InternalError as error:
  print("[wrong-device]" in error.message)
""").split()
    self.assertGreater(float(output[0]), 0.1)
    self.assertAlmostEqual(float(output[0]), float(output[1]), places=4)
    self.assertEqual(output[2:], ["True"])

  def test_a_visible_gpu_is_split_into_logical_devices(self):
    output = self.python(
      "testing.simulate_gpu(devices=2)\n"
      "second = tf.config.list_physical_devices('GPU')[1]\n"
      "tf.config.set_visible_devices(second, 'GPU')\n"
      "parts = [tf.config.LogicalDeviceConfiguration(x) for x in (1, 9, 9)]\n"
      "tf.config.set_logical_device_configuration(second, parts)\n"
      "ops = tf_opkit.load_library(library)\n"
      "on_each(ops.sound_on_default_stream)\n"
      "on_each(ops.sound, np.ones(200_000, 'f'))\n"
      "testing.simulate_gpu(devices=3)",
      status=1,
    )
    self.assertStartsWith(output, "GPU:0 [2. 4.]\nGPU:1 [2. 4.]\nGPU:2 [2. 4.]")
    self.assertRegex(output, r"(?s)OOM.*\nGPU:1 \[2. 2.*\nGPU:2 \[2. 2")
    self.assertIn("share its memory, as on a real one", output)
    self.assertIn("simulate_gpu(devices=3) comes too late", output)


if __name__ == "__main__":
  absltest.main()
