"""Builds the simulator, and gives this process its device."""

import contextlib
import ctypes
import pathlib
import threading
from collections.abc import Iterator

from tf_opkit import _layout
from tf_opkit._build import builder, orders
from tf_opkit._runtime import loaded
from tf_opkit._toolchain import errors, recipe, simulated, target

_FOLDER = _layout.PACKAGE / "_simulator"
_starting = threading.Lock()


@contextlib.contextmanager
def library() -> Iterator[pathlib.Path]:
  """Yields the simulator's library, which is compiled on first use."""
  if (bazels := _FOLDER / "simulator.so").exists():
    yield bazels
    return
  sources = [*_FOLDER.glob("device/*.cc"), *_FOLDER.glob("runtime/*.cc")]
  what = recipe.Recipe(
    tuple(sorted(map(str, sources))),
    copts=("-fvisibility=hidden", "-w"),
    cuda=True,
    title="the simulated GPU",
  )
  order = orders.Order(
    target.installed(), "simulate_gpu()", may_precompile=False, simulated=True
  )
  with builder.built(what, order) as built:
    yield built.file


def install(file: pathlib.Path) -> None:
  """Adds the device of the simulator's library to TensorFlow."""
  from tf_opkit import _tensorflow

  if not ctypes.CDLL(str(file), ctypes.RTLD_GLOBAL).opkit_install_device():
    raise errors.OpLibraryError(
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
  from tf_opkit import _tensorflow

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
    with library() as file:
      install(file)
