"""The one TensorFlow that a library is built for: version, ABI and machine."""

import contextlib
import dataclasses
import functools
import importlib.util
import json
import os
import pathlib
import re
import sys
import types
from collections.abc import Iterator, Sequence

from tf_opkit import _layout, _text
from tf_opkit._errors import BuildError
from tf_opkit._runtime import filenames

FRAMEWORK = "libtensorflow_framework.so.2"
TENSORFLOW_CC = "libtensorflow_cc.so.2"

# Relative to TensorFlow's folder.
INCLUDE_DIRS = (
  "include",
  "include/external/com_googlesource_code_re2",
  "include/external/farmhash_archive/src",
  "include/external/highwayhash",
)

# Compatibility headers for TensorFlow's old spellings, searched before INCLUDE_DIRS.
OLD_HEADERS = _layout.real_folder(
  "third_party/tensorflow/old/opkit_old_spelling.h"
)

# The releases that have been tested, and that we can describe without importing them.
VERSIONS = tuple(f"2.{minor}" for minor in range(16, 23))
_PIP_WHEEL_FLAGS = (
  "-D_GLIBCXX_USE_CXX11_ABI=1",
  "--std=c++17",
  "-DEIGEN_MAX_ALIGN_BYTES=64",
)

# A wheel's build sets these for the commands that it runs.
VARIABLE = "OPKIT_TARGET"  # A Target, as JSON.
PROJECT_VARIABLE = "OPKIT_WHEEL_OF"  # `Plan.project`.

_ABSEIL = "absl/base/options.h"


@dataclasses.dataclass(frozen=True)
class Target:
  """A TensorFlow installation.

  Attributes:
    root: The `tensorflow` folder in site-packages.
    version: `tf.__version__`.
    machine: The processor, as `uname -m` names it.
    standard: The compiler flag for its C++ standard.
    abi_defines: Macros that decide the layout of its classes.
    abi: Identifies its ABI among builds of one version, or "" if it has no headers.
    environment_include: The folder of its Abseil and protobuf, where they are
      packages of their own, as in conda. Otherwise "".
    cuda_version: The CUDA release that it was built with, or "" for `tensorflow-cpu`.
    gpu_architectures: The GPUs that it was built for, such as "80".
  """

  root: str
  version: str
  machine: str
  standard: str
  abi_defines: Sequence[str]
  abi: str
  environment_include: str
  cuda_version: str
  gpu_architectures: Sequence[str]

  @property
  def is_portable(self) -> bool:
    """Whether it is `PORTABLE`."""
    return self.version == PORTABLE.version

  @property
  def name(self) -> str:
    """Its name in messages."""
    return (
      "any TensorFlow" if self.is_portable else f"TensorFlow {self.version}"
    )

  @property
  def release(self) -> str:
    """Its minor version, such as "2.19"."""
    return filenames.release(self.version)

  @property
  def binary_name(self) -> str:
    """The file name, in a wheel, of a library that is built for it."""
    return filenames.binary_name(self.version, self.root)

  @property
  def abi_flags(self) -> list[str]:
    """Flags to put after the user's, so that its ABI wins."""
    return [
      flag
      for define in self.abi_defines
      for flag in (f"-U{define.partition('=')[0]}", f"-D{define}")
    ]

  @property
  def include_dirs(self) -> list[str]:
    """The folders of its headers, and of those that they include."""
    if self.is_portable:
      return []
    own = [os.path.join(self.root, folder) for folder in INCLUDE_DIRS]
    return [OLD_HEADERS, *own, *filter(None, [self.environment_include])]

  @property
  def defines(self) -> list[str]:
    """Every macro that a source needs before it includes TensorFlow."""
    if self.is_portable:
      return []
    major, minor, patch, suffix = _split(self.version)
    return [
      *self.abi_defines,
      f"TF_MAJOR_VERSION={major}",
      f"TF_MINOR_VERSION={minor}",
      f"TF_PATCH_VERSION={patch}",
      f'TF_VERSION_SUFFIX="{suffix}"',
    ]


# The target of portable ops, which use no TensorFlow header or library.
PORTABLE = Target(
  root="",
  version="portable",
  machine="",
  standard="-std=c++17",
  abi_defines=(),
  abi="",
  environment_include="",
  cuda_version="",
  gpu_architectures=(),
)


def _split(version: str) -> tuple[int, int, int, str]:
  parts = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)(.*)", version)
  if not parts:
    raise BuildError(f"{version!r} is not a TensorFlow version.")
  return int(parts[1]), int(parts[2]), int(parts[3]), parts[4]


def _macro(header: pathlib.Path, name: str) -> str:
  text = _text.read(header) if header.is_file() else ""
  rest = f"\n{text}".partition(f"\n#define {name} ")[2]
  return rest.partition("\n")[0].strip('" ')


def _describe(root: pathlib.Path, version: str, flags: Sequence[str]) -> Target:
  folders = [folder / "include" for folder in (root, *root.parents[3:4])]
  include = next((f for f in folders if (f / _ABSEIL).exists()), folders[0])
  abseil = _macro(include / _ABSEIL, "ABSL_OPTION_INLINE_NAMESPACE_NAME")
  protobuf = _macro(
    include / "google/protobuf/stubs/common.h", "GOOGLE_PROTOBUF_VERSION"
  )
  cuda = root / "include/third_party/gpus/cuda/cuda_config.h"
  return Target(
    root=str(root),
    version=version,
    machine=os.uname().machine,
    standard=next(f for f in flags if f.startswith("--std="))[1:],
    # The wheel was built with NDEBUG but does not say so. Without it, inline
    # reference counting disagrees with the wheel's and aborts the process.
    abi_defines=(*(f[2:] for f in flags if f.startswith("-D")), "NDEBUG"),
    abi=abseil and f"Abseil {abseil.removeprefix('lts_')}, protobuf {protobuf}",
    environment_include="" if include == folders[0] else str(include),
    cuda_version=_macro(cuda, "TF_CUDA_VERSION"),
    gpu_architectures=tuple(
      re.findall(r"\d+", _macro(cuda, "TF_CUDA_COMPUTE_CAPABILITIES"))
    ),
  )


def of_wheel(root: pathlib.Path, version: str) -> Target:
  """Describes the `tensorflow` folder of an official wheel of one of `VERSIONS`."""
  return _describe(root, version, _PIP_WHEEL_FLAGS)


def of_pip_install(root: pathlib.Path) -> Target | None:
  """Like `of_wheel`, for a pip install. Returns None if it must be imported instead."""
  records = [
    *root.parent.glob("tensorflow-*.dist-info"),
    *root.parent.glob("tensorflow_cpu-*.dist-info"),
  ]
  # Two packages may have overwritten each other's files. conda's package bundles no
  # Abseil.
  if len(records) != 1 or not (root / "include" / _ABSEIL).exists():
    return None
  version = records[0].stem.partition("-")[2]
  is_known = filenames.release(version) in VERSIONS
  return of_wheel(root, version) if is_known else None


def given() -> Target | None:
  """Returns the TensorFlow that `VARIABLE` asks to build for, if it is set."""
  text = os.environ.get(VARIABLE)
  return Target(**json.loads(text)) if text else None


def given_project() -> str:
  """Returns the folder of the project whose wheel is being built, or ""."""
  return os.environ.get(PROJECT_VARIABLE, "")


def for_building(portable: bool = False) -> Target:
  """Returns the TensorFlow for a library that this process will not load."""
  return PORTABLE if portable else given() or installed()


@functools.cache
def installed() -> Target:
  """Describes this interpreter's TensorFlow, without importing it if possible."""
  if "tensorflow" not in sys.modules:
    spec = importlib.util.find_spec("tensorflow")
    file = spec and spec.origin
    if file and (found := of_pip_install(pathlib.Path(file).parent)):
      return found
  tf = import_tensorflow(quietly="tensorflow" not in sys.modules)
  root = pathlib.Path(tf.sysconfig.get_lib())
  return _describe(root, tf.__version__, tf.sysconfig.get_compile_flags())


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
  sys.stderr.flush()
  saved = os.dup(2)
  try:
    with open(os.devnull, "wb") as nowhere:
      os.dup2(nowhere.fileno(), 2)
      yield
  finally:
    sys.stderr.flush()
    os.dup2(saved, 2)
    os.close(saved)


def import_tensorflow(*, quietly: bool = False) -> types.ModuleType:
  """Returns TensorFlow, or raises a BuildError that says what to install.

  Args:
    quietly: Whether to hide what it logs before it has read its log level.
  """
  try:
    with _without_stderr() if quietly else contextlib.nullcontext():
      tf = importlib.import_module("tensorflow")
  except ImportError as error:
    raise BuildError(
      f"{sys.executable} cannot import TensorFlow: {error}\n"
      f"Install it with: {sys.executable} -m pip install tensorflow"
    ) from None
  if _split(tf.__version__)[:2] < _split(f"{VERSIONS[0]}.0")[:2]:
    raise BuildError(
      f"{sys.executable} has TensorFlow {tf.__version__}, but TF OpKit needs "
      f"{VERSIONS[0]} or later. Upgrade it with pip."
    )
  return tf
