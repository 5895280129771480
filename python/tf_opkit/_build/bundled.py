"""Finds or builds the op libraries under tf_ops/."""

import contextlib
import os
import pathlib
from collections.abc import Iterator

from tf_opkit import _layout
from tf_opkit._binary import elf, record
from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import OpLibraryError
from tf_opkit._toolchain import cuda, includes, simulated, target
from tf_opkit._toolchain.options import CUDA_SUFFIXES, BuildOptions


def options_of(folder: str) -> BuildOptions:
  """Returns how to build a folder under tf_ops/. One folder is one library."""
  files = sorted(map(str, (_layout.WORKSPACE / "tf_ops" / folder).glob("*.cc")))
  files = [file for file in files if "_test." not in os.path.basename(file)]
  return BuildOptions(
    srcs=tuple(file for file in files if not file.endswith(CUDA_SUFFIXES)),
    gpu_srcs=tuple(file for file in files if file.endswith(CUDA_SUFFIXES)),
    tensorflow_cc=any(file.endswith("_xla.cc") for file in files),
    cuda=None if cuda.has_gpu() or simulated.is_on() else False,
    portable=includes.are_portable(files, []),
  )


@contextlib.contextmanager
def library(folder: str) -> Iterator[pathlib.Path]:
  """Yields the library of a folder under tf_ops/, compiling it if need be."""
  name = f"{folder.rpartition('/')[2]}.so"
  file = _layout.WORKSPACE / "tf_ops" / folder / name
  # Bazel's runfiles have no sources.
  if not (_layout.WORKSPACE / "WORKSPACE").exists():
    if not file.exists():
      raise OpLibraryError(
        f"{file} does not exist. Add @opkit//tf_ops/{folder}:{name} to the "
        "`data` of this program."
      )
    yield file
    return
  tensorflow = target.installed()
  options = options_of(folder)
  binaries = [file]
  # Those of our wheel have no GPU kernels.
  if not (options.gpu_srcs and options.cuda is None and cuda.candidates()):
    binaries += [
      file.with_name(x.binary_name) for x in (tensorflow, target.PORTABLE)
    ]
  for binary in filter(pathlib.Path.exists, binaries):
    found = record.read(elf.Elf(str(binary)))
    if found and not found.misfit(tensorflow):
      yield binary
      return
  config = BuildConfig.for_this_process("import it again", options.portable)
  with builder.built(options, config) as built:
    yield built.file
