"""The CUDA toolkit, and whether a build uses it."""

import contextlib
import ctypes
import dataclasses
import functools
import glob
import os
import pathlib
import re
import shutil
import sys
from collections.abc import Sequence

from tf_opkit._errors import BuildError
from tf_opkit._toolchain import commands, folders, target

# TensorFlow's wheel exports its own CUDA runtime, often of another release. Ours is
# linked statically with hidden symbols, so that neither binds to the other.
RUNTIME_LINK_FLAGS = (
  "-Wl,--exclude-libs,libcudart_static.a",
  "-ldl",
  "-lpthread",
  "-lrt",
)

# Defaults for tensorflow-cpu, which records no GPU architectures or CUDA release. They
# match the `tensorflow` wheel.
_USUAL_ARCHITECTURES = ("60", "70", "80", "89", "90")
_USUAL_RELEASE = 12

_OTHER_CUDA = pathlib.Path(__file__).with_name("other_cuda")


class UnsuitableError(BuildError):
  """This nvcc cannot be used for the build, though the sources may be correct."""


@dataclasses.dataclass(frozen=True)
class Toolkit:
  """A CUDA toolkit.

  Attributes:
    nvcc: The compiler's path.
    version: Its release, such as "12.5.82".
    include: The folder of `cuda_runtime.h`.
    runtime: The path of `libcudart_static.a`.
    architectures: nvcc's flags for the GPUs to build for.
    is_simulated: Whether to build for the simulated GPU instead.
  """

  nvcc: str
  version: str
  include: str
  runtime: str
  architectures: Sequence[str]
  is_simulated: bool = False

  @property
  def release(self) -> int:
    """Its major release."""
    return int(self.version.partition(".")[0])

  def include_dirs(self, tensorflow: target.Target) -> list[str]:
    """Returns the include directories to add. /usr/include is already searched."""
    guard = [] if self.release == release_of(tensorflow) else [str(_OTHER_CUDA)]
    return [*guard, *{self.include} - {"/usr/include"}]


def release_of(tensorflow: target.Target) -> int:
  """Returns the major release of CUDA that goes with a TensorFlow."""
  return int(tensorflow.cuda_version.partition(".")[0] or _USUAL_RELEASE)


def candidates() -> list[str]:
  """Returns the nvcc in CUDA_HOME if that is set, or else every installed nvcc."""
  if home := os.environ.get("CUDA_HOME"):
    return list(filter(None, [shutil.which(f"{home}/bin/nvcc")]))
  homes = list(filter(None, [sys.prefix, os.environ.get("CONDA_PREFIX")]))
  for folder in filter(None, sys.path):  # nvcc from pip.
    homes += sorted(glob.glob(f"{glob.escape(folder)}/nvidia/cu*"))
  # `opkit install-nvcc` and `tools/bazel --install-nvcc` install it here.
  if (installed := folders.cache() / "cuda-12/complete").exists():
    homes.append(str(installed.parent))
  homes += ["/usr/local/cuda", *sorted(glob.glob("/usr/local/cuda-*"))[::-1]]
  found = map(shutil.which, ["nvcc", *(f"{home}/bin/nvcc" for home in homes)])
  return list(dict.fromkeys(map(os.path.abspath, filter(None, found))))


def has_gpu() -> bool:
  """Whether this machine has NVIDIA's device files, or those of WSL 2."""
  return any(map(os.path.exists, ["/dev/nvidiactl", "/dev/dxg"]))


def driver_release() -> int:
  """Returns the newest major release of CUDA that the driver runs, or 0."""
  version = ctypes.c_int()
  if has_gpu():
    with contextlib.suppress(OSError):
      ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
  return version.value // 1000


def choose(
  wanted: bool | None,
  tensorflow: target.Target,
  run: commands.Run,
  simulated: bool = False,
) -> Toolkit | None:
  """Returns the toolkit to build with, or None for a build without CUDA.

  Args:
    wanted: Whether to use CUDA. None uses CUDA if this machine has nvcc.
    tensorflow: What the library is built for.
    run: Runs a tool.
    simulated: Whether to build for the simulated GPU.
  """
  if not (wanted or (wanted is None and candidates())):
    return None
  toolkit = find(tensorflow, run)
  if simulated:
    return dataclasses.replace(toolkit, is_simulated=True)
  if wanted is None and 0 < (driver := driver_release()) < toolkit.release:
    raise UnsuitableError(
      f"{toolkit.nvcc} is CUDA {toolkit.version}, but the GPU's driver runs at "
      f"most CUDA {driver}. Set CUDA_HOME to a CUDA {driver} toolkit, or upgrade the "
      "driver."
    )
  return toolkit


def find(
  tensorflow: target.Target, run: commands.Run = commands.run
) -> Toolkit:
  """Returns the first toolkit of TensorFlow's CUDA release, or else of any release."""
  if not (programs := candidates()):
    home = os.environ.get("CUDA_HOME")
    raise BuildError(
      f"A CUDA build needs nvcc, and there is none in CUDA_HOME ({home}). Set "
      "CUDA_HOME to a CUDA toolkit's directory, or unset it."
      if home
      else "A CUDA build needs nvcc, and none is installed. Get it with: "
      "opkit install-nvcc"
    )

  @functools.cache
  def version_of(nvcc: str) -> str:
    found = re.search(r", V(\d[\d.]*)", run([nvcc, "--version"]).stdout)
    return found[1] if found else ""

  wanted = f"{release_of(tensorflow)}."
  matching = (x for x in programs if version_of(x).startswith(wanted))
  program = next(matching, programs[0])
  return _describe(program, version_of(program), tensorflow, run)


def _describe(
  program: str, version: str, tensorflow: target.Target, run: commands.Run
) -> Toolkit:
  # nvcc may be a wrapper script, so ask it where its toolkit is.
  steps = run([program, "--dryrun", "-c", "-x", "cu", os.devnull]).stdout
  supported = re.findall(
    r"compute_(\d+)", run([program, "--list-gpu-arch"]).stdout
  )
  if not (version and supported):
    raise UnsuitableError(
      f"{program} does not work, or is older than CUDA 11.2. Reinstall it, or "
      "set CUDA_HOME to another toolkit."
    )
  searched = [
    *re.findall(r'"-[IL]([^"]+)"', steps),
    os.path.join(os.path.dirname(program), "../lib"),  # nvcc from pip.
    "/usr/include",
    f"/usr/lib/{tensorflow.machine or os.uname().machine}-linux-gnu",
  ]
  return Toolkit(
    nvcc=os.path.abspath(program),
    version=version,
    include=os.path.dirname(_toolkit_file(program, searched, "cuda_runtime.h")),
    runtime=_toolkit_file(program, searched, "libcudart_static.a"),
    architectures=architecture_flags(
      os.environ.get("TF_CUDA_COMPUTE_CAPABILITIES", "").strip()
      or default_capabilities(tensorflow.gpu_architectures, supported),
      supported,
    ),
  )


def _toolkit_file(nvcc: str, searched: Sequence[str], name: str) -> str:
  for folder in searched:
    if os.path.exists(path := os.path.join(os.path.realpath(folder), name)):
      return path
  raise UnsuitableError(
    f"The toolkit of {nvcc} lacks {name}. Install the CUDA runtime's "
    "development files, or set CUDA_HOME to a complete toolkit."
  )


def default_capabilities(
  wheels: Sequence[str], supported: Sequence[str]
) -> str:
  """Returns the default value of TF_CUDA_COMPUTE_CAPABILITIES.

  It asks for machine code for the GPUs of TensorFlow's wheel, and PTX for newer GPUs.
  If nvcc has dropped one of the wheel's architectures, the next architecture of the
  same generation replaces it, such as 7.5 for 7.0.
  """
  ordered = sorted(supported, key=int)
  chosen = {
    next((s for s in ordered if s[:-1] == w[:-1] and int(s) >= int(w)), "")
    for w in wheels or _USUAL_ARCHITECTURES
  }
  *older, newest = [s for s in ordered if s in chosen] or ordered[-1:]
  return ",".join([*(f"sm_{s}" for s in older), f"compute_{newest}"])


def architecture_flags(text: str, supported: Sequence[str]) -> list[str]:
  """Turns the text of TF_CUDA_COMPUTE_CAPABILITIES into nvcc's flags.

  As in TensorFlow, `sm_80` asks for machine code, and `8.0` or `compute_80` for
  machine code and PTX.
  """
  flags = []
  for item in re.findall(r"[^\s,;]+", text):
    parts = re.fullmatch(r"(sm_|compute_|)(\d+)\.?(\d)([af]?)", item.lower())
    if not parts or parts[2] + parts[3] not in supported:
      raise UnsuitableError(
        f"TF_CUDA_COMPUTE_CAPABILITIES holds {item!r}, which this nvcc cannot "
        "build for. Use a comma-separated list of: "
        + ", ".join(f"sm_{number}" for number in supported)
      )
    number = "".join(parts.groups()[1:])
    flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
    if parts[1] != "sm_":
      flags.append(f"-gencode=arch=compute_{number},code=compute_{number}")
  return list(dict.fromkeys(flags))
