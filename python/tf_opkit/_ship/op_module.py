"""Completes a library's folder in a wheel, which `_runtime/wheel` reads."""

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


def python_files() -> dict[str, pathlib.Path]:
  """Returns the source of each Python file, by its path from a wheel's binaries.

  op_module.bzl lays them out alike.
  """
  runtime, templates = (
    _layout.PACKAGE / x for x in ("_runtime", "_ship/templates")
  )
  return {
    "__init__.py": templates / "library.py.in",
    **{f"{x}.py": templates / "host.py.in" for x in deferring.HOSTS},
    **{
      f"_opkit/{x.relative_to(runtime)}": x
      for x in sorted(runtime.rglob("*.py"))
    },
  }


def add_python_files(binary: pathlib.Path) -> None:
  """Makes the folder of a binary a Python package, with a stub of its ops."""
  for name, source in python_files().items():
    (file := binary.parent / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, file)
  built = record.read(elf.Elf(str(binary)))
  if built and built.contents:
    stub = stubs.generate(built.contents.op_list)
    binary.with_name("__init__.pyi").write_text(stub, "utf-8")
