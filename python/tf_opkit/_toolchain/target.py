"""The installed TensorFlow wheel, and the one source of flags that fit it."""

import dataclasses
import pathlib
import re
import sys

from tf_opkit._toolchain import errors

FRAMEWORK = "libtensorflow_framework.so.2"
TENSORFLOW_CC = "libtensorflow_cc.so.2"

OPTIMIZE = ("-O2", "-ftree-vectorize")

# Relative to the wheel's folder.
INCLUDE_DIRS = (
  "include",
  "include/external/com_googlesource_code_re2",
  "include/external/farmhash_archive/src",
  "include/external/highwayhash",
)

# The headers that op sources usually start with, which we precompile.
USUAL_HEADERS = tuple(
  f"tensorflow/core/framework/{name}.h"
  for name in (
    "common_shape_fns",
    "op",
    "op_kernel",
    "register_types",
    "shape_inference",
  )
)

_OLDEST = (2, 16)


@dataclasses.dataclass(frozen=True)
class Target:
  """A TensorFlow installation.

  Attributes:
    root: The `tensorflow` folder in site-packages.
    version: `tf.__version__`.
    standard: The compiler flag for the wheel's C++ standard.
    abi_defines: Macros that decide the layout of TensorFlow's classes.
  """

  root: str
  version: str
  standard: str
  abi_defines: tuple[str, ...]

  @property
  def defines(self) -> list[str]:
    """Every macro that a source needs before it includes TensorFlow."""
    major, minor, patch, suffix = _split(self.version)
    return [
      *self.abi_defines,
      f"TF_MAJOR_VERSION={major}",
      f"TF_MINOR_VERSION={minor}",
      f"TF_PATCH_VERSION={patch}",
      f'TF_VERSION_SUFFIX="{suffix}"',
    ]

  @property
  def final_flags(self) -> list[str]:
    """Flags to put after the user's, so that the wheel's ABI wins."""
    return [
      flag
      for define in self.abi_defines
      for flag in (f"-U{define.partition('=')[0]}", f"-D{define}")
    ]

  @property
  def cuda_version(self) -> str:
    """The CUDA release behind the wheel, or "" for `tensorflow-cpu`."""
    config = pathlib.Path(
      self.root, "include/third_party/gpus/cuda/cuda_config.h"
    )
    text = config.read_text(encoding="utf-8") if config.exists() else ""
    found = re.search(r'#define TF_CUDA_VERSION "([\d.]+)"', text)
    return found[1] if found else ""


def _split(version: str) -> tuple[int, int, int, str]:
  parts = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)(.*)", version)
  if not parts:
    raise errors.BuildError(f"{version!r} is not a TensorFlow version.")
  return int(parts[1]), int(parts[2]), int(parts[3]), parts[4]


def installed() -> Target:
  """Imports this interpreter's TensorFlow and describes it."""
  try:
    import tensorflow as tf
  except ImportError as error:
    raise errors.BuildError(
      f"{sys.executable} cannot import TensorFlow: {error}\n"
      f"Install it with: {sys.executable} -m pip install tensorflow"
    ) from None
  if _split(tf.__version__)[:2] < _OLDEST:
    raise errors.BuildError(
      f"{sys.executable} has TensorFlow {tf.__version__}, but TF OpKit needs "
      f"{_OLDEST[0]}.{_OLDEST[1]} or later. Upgrade it with pip."
    )
  flags = tf.sysconfig.get_compile_flags()
  return Target(
    root=tf.sysconfig.get_lib(),
    version=tf.__version__,
    standard=next(f for f in flags if f.startswith("--std="))[1:],
    # The wheel was built with NDEBUG but does not say so. Without it, inline
    # reference counting disagrees with the wheel's and aborts the process.
    abi_defines=(*(f[2:] for f in flags if f.startswith("-D")), "NDEBUG"),
  )
