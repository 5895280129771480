"""Chooses the GPU on which a check runs a library's GPU kernels."""

import os

from tf_opkit._check import request
from tf_opkit._library import elf
from tf_opkit._toolchain import cuda, quiet, simulated


def _has_real_one() -> bool:
  if simulated.is_on() or not cuda.has_gpu():
    return False
  quiet.import_tensorflow()
  import tensorflow as tf

  return bool(tf.config.list_physical_devices("GPU"))


def for_sources(has_cuda: bool) -> request.Gpu:
  """Returns the one to build for."""
  if not has_cuda:
    return ""
  return "real" if _has_real_one() else "simulated"


def for_library(path: str) -> request.Gpu:
  """Returns the one that can run a library, or TensorFlow's own kernels, if any."""
  if not os.path.isfile(path):
    return ""
  if elf.Elf(path).is_simulated:
    return "simulated"
  return "real" if _has_real_one() else ""
