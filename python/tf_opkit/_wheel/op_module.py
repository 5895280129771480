"""Completes a library's folder in a wheel, which `_standalone/wheel_init.py` reads."""

import os
import pathlib
import shutil

from tf_opkit import _layout
from tf_opkit._binary import elf, record
from tf_opkit._errors import BuildError
from tf_opkit._opdef import stubs
from tf_opkit._standalone import deferring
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
  files = {x.name: x for x in sorted(_layout.PACKAGE.glob("_standalone/*.py"))}
  top = {"__init__.py": files.pop("wheel_init.py")}
  top |= dict.fromkeys(
    [f"{x}.py" for x in deferring.HOSTS], files.pop("wheel_host.py")
  )
  return top | {f"_opkit/{name}": file for name, file in files.items()}


def add_python_files(binary: pathlib.Path) -> None:
  """Makes the folder of a binary a Python package, with a stub of its ops."""
  for name, source in python_files().items():
    (file := binary.parent / name).parent.mkdir(exist_ok=True)
    shutil.copyfile(source, file)
  built = record.read(elf.Elf(str(binary)))
  if built and built.contents:
    stub = stubs.generate(built.contents.op_list)
    binary.with_name("__init__.pyi").write_text(stub, "utf-8")
