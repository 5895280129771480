"""Finds or builds the op libraries under tf_ops/."""

import contextlib
import dataclasses
import os
import pathlib
import shutil
from collections.abc import Iterator, Sequence

from tf_opkit import _layout
from tf_opkit._binary import elf, record
from tf_opkit._build import builder, threads
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._runtime import filenames
from tf_opkit._toolchain import cuda, simulated, target
from tf_opkit._toolchain.options import CUDA_SUFFIXES, BuildOptions

# These must match the BUILD files. We cannot ask a compiler, as there may be none.
_PORTABLE_FOR_GPU = ("examples/rms_norm", "examples/swiglu")
_PORTABLE = ("portable/", "examples/nms", *_PORTABLE_FOR_GPU)

# The hosts that load one file, which holds both their adapter and the ops.
RUNTIMES = {"litert": "LiteRT", "onnxruntime": "ONNX Runtime"}


def options_of(folder: str) -> BuildOptions:
  """Returns how to build a folder under tf_ops/. One folder is one library."""
  files = sorted(map(str, (_layout.WORKSPACE / "tf_ops" / folder).glob("*.cc")))
  files = [file for file in files if "_test." not in os.path.basename(file)]
  return BuildOptions(
    srcs=tuple(file for file in files if not file.endswith(CUDA_SUFFIXES)),
    gpu_srcs=tuple(
      file
      for file in files
      if file.endswith(CUDA_SUFFIXES) or folder in _PORTABLE_FOR_GPU
    ),
    tensorflow_cc=any(file.endswith("_xla.cc") for file in files),
    cuda=None if cuda.has_gpu() or simulated.is_on() else False,
    portable=folder.startswith(_PORTABLE),
    title=f"the adapter {folder}" if folder.startswith("portable/") else "",
  )


def with_adapter(options: BuildOptions, host: str) -> BuildOptions:
  """Links the adapter for one of `RUNTIMES` to a library's ops."""
  if not (options := builder.surveyed(options)).portable:
    raise BuildError(
      f"{RUNTIMES[host]} runs only portable ops. Write {options.name} with "
      "opkit/op.h, and include nothing of TensorFlow's."
    )
  return dataclasses.replace(
    options,
    srcs=options.srcs + options_of(f"portable/{host}").srcs,
    cuda=options.cuda or False,  # Neither would run a GPU kernel.
    title=options.name,
  )


@contextlib.contextmanager
def library(folder: str) -> Iterator[pathlib.Path]:
  """Yields the library of a folder under tf_ops/, compiling it if need be."""
  name = f"{folder.rpartition('/')[2]}.so"
  file = _layout.WORKSPACE / "tf_ops" / folder / name
  options = options_of(folder)
  # Bazel's runfiles hold the adapters' sources, but no other library's.
  is_in_bazel = not (_layout.WORKSPACE / "WORKSPACE").exists()
  if is_in_bazel and (file.exists() or not folder.startswith("portable/")):
    if not file.exists():
      raise OpLibraryError(
        f"{file} does not exist. Add @opkit//tf_ops/{folder}:{name} to the "
        "`data` of this program."
      )
    yield file
    return
  tensorflow = target.PORTABLE if options.portable else target.installed()
  binaries = [file]
  # The prebuilt binaries in our wheel have no GPU kernels.
  if not (options.gpu_srcs and options.cuda is None and cuda.candidates()):
    binaries.append(file.with_name(tensorflow.binary_name))
  for binary in filter(pathlib.Path.exists, binaries):
    found = record.read(elf.Elf(str(binary)))
    if found and not found.misfit(tensorflow):
      yield binary
      return
  config = BuildConfig.for_this_process("import it again", options.portable)
  with builder.built(options, config) as built:
    yield built.file


def copy_adapters(
  folder: pathlib.Path,
  config: BuildConfig,
  names: Sequence[str] = filenames.ADAPTERS,
) -> list[pathlib.Path]:
  """Builds the adapters that go beside a wheel's portable binary, and returns them."""

  def copy(name: str) -> pathlib.Path:
    with builder.built(options_of(f"portable/{name}"), config) as built:
      file = (folder / filenames.adapter(name)).with_suffix(built.file.suffix)
      return pathlib.Path(shutil.copy(built.file, file))

  return threads.for_each(copy, names, config.threads)
