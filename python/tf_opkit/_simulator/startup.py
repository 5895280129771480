"""Adds the simulated GPU to this process's TensorFlow."""

import ctypes
import pathlib
import threading

import tensorflow as tf

from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loaded, registry
from tf_opkit._simulator import build, private_api
from tf_opkit._toolchain import simulated, target

_starting = threading.Lock()


def install(file: pathlib.Path) -> None:
  """Adds the device of the simulator's library to TensorFlow."""
  if not ctypes.CDLL(str(file), ctypes.RTLD_GLOBAL).opkit_install_device():
    raise OpLibraryError(
      f"The simulated GPU does not know {target.installed().name}. Use one of "
      f"{target.VERSIONS[0]} to {target.VERSIONS[-1]}."
    )
  private_api.list_devices_again()
  private_api.run_xla_on_cpu()
  # Otherwise Grappler would log, for each function, that it finds no real GPU.
  tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
  private_api.hide_gpu_from_keras()


def simulate_gpu() -> None:
  """Gives this process a simulated `/GPU:0`, in place of any real one.

  Whatever the process then builds from sources is built for the simulated GPU. Custom
  ops run their GPU kernels on it, and raise an error for any defect in those kernels.
  Built-in ops run on the CPU. A second call does nothing.

  Raises:
    RuntimeError: TensorFlow has run an op, or an op library has been loaded.
    BuildError: There is no nvcc or no compiler.
  """
  target.installed()
  with _starting:
    if simulated.is_on():
      return
    if registry.has_devices() or loaded.libraries:
      cause = next(iter(loaded.libraries), "")
      raise RuntimeError(
        "simulate_gpu() comes too late, as "
        + (
          f"{cause} is loaded." if cause else "TensorFlow has made its devices."
        )
        + " Call it before the first op, and before importing any op library."
      )
    with build.library() as file:
      install(file)
