"""Completes a library's folder in a wheel, which picker.py reads."""

import os
import pathlib
import shutil

from tf_opkit import _layout
from tf_opkit._library import elf, picker, record, stubs
from tf_opkit._toolchain import cuda, errors

WITHOUT_CUDA = "For a wheel without its GPU kernels, set OPKIT_CUDA=0."


def wants_cuda(setting: bool | None) -> bool:
  """Whether a wheel's library gets its GPU sources. It does unless told not to.

  pip hides a build's warnings, so nobody would learn that they were left out.
  """
  if setting is None and os.environ.get("OPKIT_CUDA") == "0":
    return False
  if setting is None and not cuda.candidates():
    raise errors.BuildError(
      "The GPU kernels need nvcc, and there is none. Get it with `opkit install-nvcc`, "
      f"or set CUDA_HOME. {WITHOUT_CUDA}"
    )
  return setting is not False


def add_module(binary: pathlib.Path) -> None:
  """Makes the folder of a binary a Python package, with a stub of its ops."""
  shutil.copyfile(picker.__file__, binary.with_name("__init__.py"))
  for name in picker.SIBLINGS:
    shutil.copyfile(_layout.PACKAGE / "_library" / name, binary.with_name(name))
  facts = record.read(elf.Elf(str(binary)))
  if facts and facts.contents:
    stub = stubs.generate(facts.contents.op_list)
    binary.with_name("__init__.pyi").write_text(stub, "utf-8")
