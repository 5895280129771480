"""Fits TensorFlow and Keras to the simulated GPU, through their private API."""

import contextlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from tf_opkit import _patches, _tensorflow
from tf_opkit._patches import Target


def list_devices_again() -> None:
  """Makes Python see a type of device that was registered after the import."""
  context.context().reinitialize_physical_devices()


def run_xla_on_cpu() -> None:
  """Places each call of a function with `jit_compile=True` on the CPU."""

  def place(call: Callable[..., Any], function: Any, *arguments: Any) -> Any:
    if not _tensorflow.must_compile(function):
      return call(function, *arguments)
    with tf.device("CPU:0"):
      return call(function, *arguments)

  _patches.wrap(Target.CALL_FUNCTION, place)


def reduce_without_collectives() -> None:
  """Makes `MirroredStrategy` add up its replicas' values with ordinary ops.

  NCCL and the collective ops need GPU kernels that the simulator hides.
  """
  reduction = tf.distribute.ReductionToOneDevice()
  _patches.wrap(Target.CROSS_DEVICE_OPS, lambda *_: reduction)


def hide_gpu_from_keras() -> None:
  """Keeps Keras from choosing XLA, cuDNN or their layouts because there is a GPU."""
  for target, answer in [
    (Target.KERAS_AUTO_XLA, False),
    (Target.KERAS_RNN_HAS_GPU, False),
    (Target.KERAS_NN_CPU_ONLY, True),
    (Target.KERAS_OPS_CPU_ONLY, True),
  ]:
    # Each version of Keras has only some of them.
    with contextlib.suppress(ImportError, AttributeError):
      _patches.wrap(target, lambda *_, answer=answer: answer)
