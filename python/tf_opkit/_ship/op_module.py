"""Completes a library's directory in a wheel, for the hook, CMake and Bazel alike."""

import os
import pathlib
import shutil

from tf_opkit import _layout
from tf_opkit._binary import elf, record
from tf_opkit._errors import BuildError
from tf_opkit._opdef import stubs
from tf_opkit._runtime.wheel import deferring
from tf_opkit._toolchain import cuda

WITHOUT_CUDA = "For a wheel without its GPU kernels, set OPKIT_CUDA=0."

# Prefixes of the paths in `_runtime` that a wheel's copy can do without.
_ONLY_FOR_PORTABLE_LIBRARIES = (
  *(f"hosts/{host}" for host in deferring.HOSTS),
  "wheel/deferring.py",
)
_ONLY_FOR_PORTABLE_OPS = (
  "hosts/",
  "opdef/attrs.py",
  "opdef/specs.py",
  "portable/",
  "wheel/wheel_binaries.py",
)


def wants_cuda(setting: bool | None) -> bool:
  """Whether a wheel's library gets its GPU sources. It does unless told not to.

  pip hides a build's warnings, so nobody would learn that they were left out.
  """
  if setting is None and os.environ.get("OPKIT_CUDA") == "0":
    return False
  if setting is None and not cuda.candidates():
    raise BuildError(
      "The GPU kernels need nvcc, and there is none. Get it with `opkit install-nvcc`, "
      f"or set CUDA_HOME. {WITHOUT_CUDA}"
    )
  return setting is not False


def python_files(
  *, is_portable: bool, has_portable_ops: bool
) -> dict[str, pathlib.Path]:
  """Returns the source of each Python file that a library needs, by its path there.

  Args:
    is_portable: Whether the library runs in frameworks other than TensorFlow.
    has_portable_ops: Whether it has any, as even a classic library may.
  """
  runtime, templates = (
    _layout.PACKAGE / x for x in ("_runtime", "_ship/templates")
  )
  unused: tuple[str, ...] = () if is_portable else _ONLY_FOR_PORTABLE_LIBRARIES
  unused += () if has_portable_ops else _ONLY_FOR_PORTABLE_OPS
  names = sorted(str(x.relative_to(runtime)) for x in runtime.rglob("*.py"))
  return {
    "__init__.py": templates / "library.py.in",
    **{f"{x}.py": templates / "host.py.in" for x in deferring.HOSTS},
    "onnxruntime.py": templates / "onnxruntime.py.in",
    **{f"_opkit/{x}": runtime / x for x in names if not x.startswith(unused)},
  }


def _copy(files: dict[str, pathlib.Path], folder: pathlib.Path) -> None:
  for name, source in files.items():
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, folder / name)


def add_loader(library: elf.Elf, folder: pathlib.Path) -> None:
  """Adds to a directory the Python files that load a library from there."""
  files = python_files(
    is_portable=library.is_portable, has_portable_ops=library.has_portable_ops
  )
  _copy(files, folder)


def add_python_files(binary: pathlib.Path) -> None:
  """Makes a binary's directory a Python package, with a type stub of its ops."""
  if registered := record.of_other_platform(str(binary)):
    _copy(python_files(is_portable=True, has_portable_ops=True), binary.parent)
  else:
    add_loader(library := elf.Elf(str(binary)), binary.parent)
    registered = built.contents if (built := record.read(library)) else None
  if registered:
    stub = stubs.generate(registered.op_list)
    binary.with_name("__init__.pyi").write_text(stub, "utf-8")
