"""Chooses the GPU on which a check runs a library's GPU kernels."""

import os

from tf_opkit._binary import elf
from tf_opkit._check.fuzz.request import Gpu
from tf_opkit._toolchain import cuda, simulated, target


def _has_real_one() -> bool:
  if simulated.is_on() or not cuda.has_gpu():
    return False
  tf = target.import_tensorflow(quietly=True)
  return bool(tf.config.list_physical_devices("GPU"))


def for_sources(has_cuda: bool) -> Gpu:
  """Returns the kind of GPU to build for."""
  if not has_cuda:
    return ""
  return "real" if _has_real_one() else "simulated"


def for_library(path: str) -> Gpu:
  """Returns the kind of GPU that can run a library's kernels, if there is one."""
  if not os.path.isfile(path):
    return ""
  if elf.Elf(path).is_simulated:
    return "simulated"
  return "real" if _has_real_one() else ""
