"""Adds the simulated GPU to this process's TensorFlow."""

import ctypes
import pathlib
import threading

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loaded, registry
from tf_opkit._simulator import build, placement, private_api
from tf_opkit._toolchain import simulated, target

_MAX_DEVICES = 8  # As in runtime/devices.h.
_starting = threading.Lock()


def _set_device_count(devices: int | None) -> None:
  if devices:
    ctypes.CDLL(None).opkit_set_device_count(devices)
  private_api.list_devices_again()


def install(file: pathlib.Path, devices: int | None = None) -> None:
  """Adds the devices of the simulator's library to TensorFlow."""
  if not ctypes.CDLL(str(file), ctypes.RTLD_GLOBAL).opkit_install_device():
    raise OpLibraryError(
      f"The simulated GPU does not know {target.installed().name}. Use one of "
      f"{target.VERSIONS[0]} to {target.VERSIONS[-1]}."
    )
  _set_device_count(devices)
  _tensorflow.keep_eager_calls_apart()
  private_api.run_xla_on_cpu()
  private_api.reduce_without_collectives()
  # Otherwise Grappler would log, for each function, that it finds no real GPU.
  tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
  private_api.hide_gpu_from_keras()


def simulate_gpu(devices: int | None = None) -> None:
  """Gives this process simulated GPUs, in place of any real ones.

  Whatever the process then builds from sources is built for the simulated GPU. Custom
  ops run their GPU kernels on it, and raise an error for any defect in those kernels.
  Built-in ops run on the CPU. A second call does nothing, unless it asks for another
  number of GPUs.

  Args:
    devices: The number of GPUs, from 1 to 8. Each has its own memory. The default is
      the variable `OPKIT_GPU_DEVICES`, or else 1.

  Raises:
    ValueError: `devices` is not such a number.
    RuntimeError: TensorFlow has run an op, or an op library has been loaded.
    BuildError: There is no nvcc or no compiler.
  """
  if devices is not None and not (
    isinstance(devices, int) and 1 <= devices <= _MAX_DEVICES
  ):
    raise ValueError(
      f"`devices` must be an int from 1 to {_MAX_DEVICES}, but is {devices!r}."
    )
  target.installed()
  with _starting:
    is_on = simulated.is_on()
    if is_on and devices in (None, len(tf.config.list_physical_devices("GPU"))):
      return
    if registry.has_devices() or loaded.libraries:
      cause = next(iter(loaded.libraries), "")
      raise RuntimeError(
        f"simulate_gpu({f'devices={devices}' if devices else ''}) comes too late, as "
        + (
          f"{cause} is loaded." if cause else "TensorFlow has made its devices."
        )
        + " Call it before the first op, and before importing any op library."
      )
    if is_on:
      _set_device_count(devices)
      return
    with build.library() as file:
      install(file, devices)
    placement.watch()
