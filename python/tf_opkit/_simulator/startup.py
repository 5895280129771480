"""Gives this process the simulated GPU."""

import ctypes
import pathlib
import threading

from tf_opkit import _tensorflow
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loaded
from tf_opkit._simulator import build
from tf_opkit._toolchain import simulated, target

_starting = threading.Lock()


def install(file: pathlib.Path) -> None:
  """Adds the device of the simulator's library to TensorFlow."""
  if not ctypes.CDLL(str(file), ctypes.RTLD_GLOBAL).opkit_install_device():
    raise OpLibraryError(
      f"The simulated GPU does not know {target.installed().name}. Use one of "
      f"{target.VERSIONS[0]} to {target.VERSIONS[-1]}."
    )
  _tensorflow.list_devices_again()
  _tensorflow.run_xla_on_cpu()
  _tensorflow.turn_off_grappler()
  _tensorflow.hide_gpu_from_keras()


def simulate_gpu() -> None:
  """Gives this process a simulated `/GPU:0`, in place of any real one.

  What it then builds from sources is built for that. Custom ops run their GPU
  kernels there, and raise an error for any defect that those show. Built-in ops run
  on the CPU. A second call does nothing.

  Raises:
    RuntimeError: TensorFlow has run an op, or an op library has been loaded.
    BuildError: There is no nvcc or no compiler.
  """
  target.installed()
  with _starting:
    if simulated.is_on():
      return
    if _tensorflow.has_devices() or loaded.libraries:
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
