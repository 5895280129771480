"""The device whose kernels a child runs, and what a GPU's errors mean."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._check.fuzz.request import Request

_FINDING = re.compile(r"Simulated GPU: (?:(.*?:\d+): )?(.*) \[([a-z-]+)\]")

_SEED = "OPKIT_GPU_SEED"

_device, _gpu = "CPU", "GPU:0"
_is_real = False
# Whether a fault has left a real GPU unusable in this process.
gpu_is_unusable = False
_has_kernel = functools.cache(_tensorflow.has_kernel)


class Finding(NamedTuple):
  """What the simulator found, or how a real GPU failed."""

  place: str
  text: str
  kind: str


def choose(request: Request) -> None:
  """Call it before TensorFlow makes its devices."""
  global _device, _is_real
  _device, _is_real = request.device, request.gpu == "real"
  if not is_gpu():
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    tf.config.set_visible_devices([], "GPU")
    return
  os.environ["OPKIT_GPU_IGNORE"] = ",".join(request.ignore)
  os.environ["OPKIT_GPU_MEMORY_MB"] = str(request.memory_mb // 32)
  # Sooner than the checker's own limit, so that a hang has its line.
  os.environ["OPKIT_GPU_TIMEOUT"] = str(request.timeout / 2)
  os.environ[_SEED] = "0"  # So that a call repeats bit for bit.
  _tensorflow.keep_eager_calls_apart()
  tf.config.set_soft_device_placement(False)
  tf.device("CPU:0").__enter__()  # For the checker's own ops.


def is_gpu() -> bool:
  """Whether calls now run the GPU's kernels."""
  return _device == "GPU"


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
  """Makes the calls inside the block run the CPU's kernels."""
  global _device
  before, _device = _device, "CPU"
  try:
    yield
  finally:
    _device = before


@functools.cache
def has_second_gpu() -> bool:
  """Whether `on_second_gpu` can be used."""
  return len(tf.config.list_logical_devices("GPU")) > 1


@contextlib.contextmanager
def on_second_gpu() -> Iterator[None]:
  """Makes the calls inside the block run on GPU:1."""
  global _gpu
  before, _gpu = _gpu, "GPU:1"
  try:
    yield
  finally:
    _gpu = before


@contextlib.contextmanager
def in_order(seed: int) -> Iterator[None]:
  """Chooses the order of the simulated GPU's blocks and atomics, inside the block."""
  before, os.environ[_SEED] = os.environ[_SEED], str(seed)
  try:
    yield
  finally:
    os.environ[_SEED] = before


def placing(op: str) -> contextlib.AbstractContextManager[object]:
  """Returns the context in which to call an op."""
  if is_gpu() and _has_kernel(op, "GPU"):
    scope: contextlib.AbstractContextManager[object] = tf.device(_gpu)
    return scope
  return contextlib.nullcontext()


def moved(tensor: tf.Tensor) -> tf.Tensor:
  """Returns an input on the device, so that a change to it shows."""
  if not is_gpu() or tensor.dtype == tf.string:
    return tensor
  with tf.device(_gpu):
    return tf.identity(tensor)


def session_config() -> tf.compat.v1.ConfigProto:
  """Returns the settings of a session that has the device."""
  return tf.compat.v1.ConfigProto(device_count={"GPU": int(is_gpu())})


def findings_in(error: Exception) -> list[Finding]:
  """Returns the defects that an op's error reports."""
  global gpu_is_unusable
  if not (is_gpu() and isinstance(error, tf.errors.OpError)):
    return []
  if _is_real and isinstance(error, tf.errors.InternalError):
    gpu_is_unusable = True
    return [
      Finding("", f"It fails on the GPU: {error.message[-300:]}", "crash")
    ]
  found = (Finding(*parts) for parts in _FINDING.findall(error.message))
  return list(dict.fromkeys(found))
