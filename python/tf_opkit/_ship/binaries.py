"""Builds libraries for each of several TensorFlows."""

import dataclasses
import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tf_opkit import _text
from tf_opkit._binary import elf, finish, probe, record
from tf_opkit._build import builder, bundled, tensorflows, threads
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._ship import manylinux, op_module, scrubbing, settings
from tf_opkit._toolchain import cuda, target
from tf_opkit._toolchain.options import BuildOptions

REBUILD = "pip install --force-reinstall, of the package that it came in"
_FEWEST_TO_PRECOMPILE = (
  3  # Precompiling costs as much as compiling two sources.
)


class Binary(NamedTuple):
  """A library for one TensorFlow, and the files known to have gone into it."""

  file: pathlib.Path
  inputs: Sequence[str] = ()


def _with_all_kernels(library: settings.Library) -> settings.Library:
  if isinstance(library, settings.Command) or not library.gpu_srcs:
    return library
  return dataclasses.replace(library, cuda=op_module.wants_cuda(library.cuda))


def build(
  libraries: Mapping[str, settings.Library],
  versions: Sequence[str],
  folder: pathlib.Path,
) -> dict[str, list[Binary]]:
  """Builds each library, oldest version first, into the subdirectory of its key."""
  config = BuildConfig(target.PORTABLE, REBUILD)
  found = {
    place: [_into(folder, place, _with_all_kernels(library), config)]
    for place, library in libraries.items()
    if library.portable
  }
  classic = {
    place: _with_all_kernels(x)
    for place, x in libraries.items()
    if not x.portable
  }
  return found | (_for_each(classic, versions, folder) if classic else {})


def add_adapters(folder: pathlib.Path, library: settings.Library) -> None:
  """Adds to a portable library's folder what hosts other than TensorFlow need."""
  config = BuildConfig(
    target.PORTABLE, REBUILD, project=library.root or os.getcwd()
  )
  for file in bundled.copy_adapters(folder, config):
    scrubbing.scrub(file)


def _for_each(
  libraries: Mapping[str, settings.Library],
  versions: Sequence[str],
  folder: pathlib.Path,
) -> dict[str, list[Binary]]:
  with_cuda = any(library.cuda for library in libraries.values())
  compiled = [x for x in libraries.values() if isinstance(x, BuildOptions)]
  # A command works in one folder, and so for one version at a time.
  workers = min(len(versions), threads.cores())
  workers = workers if len(compiled) == len(libraries) else 1
  many = sum(len(options.srcs) for options in compiled) >= _FEWEST_TO_PRECOMPILE

  def for_one(tensorflow: target.Target) -> list[Binary]:
    config = BuildConfig(tensorflow, REBUILD, many, threads.cores() // workers)
    return [_into(folder, place, x, config) for place, x in libraries.items()]

  with tensorflows.obtained(versions, with_cuda) as targets:
    rows = threads.for_each(for_one, targets, workers)
  return {place: [row[i] for row in rows] for i, place in enumerate(libraries)}


def _into(
  folder: pathlib.Path,
  place: str,
  library: settings.Library,
  config: BuildConfig,
) -> Binary:
  config = dataclasses.replace(config, project=library.root or os.getcwd())
  name = config.tensorflow.binary_name
  (folder / place).mkdir(parents=True, exist_ok=True)
  try:
    return _one(library, config, folder / place / name)
  except OpLibraryError as error:
    advice = (
      f"\n{op_module.WITHOUT_CUDA}"
      if isinstance(error, cuda.UnsuitableError)
      else ""
    )
    raise BuildError(
      f"Cannot build {place} for {config.tensorflow.name}: {error}{advice}"
    ) from None


def _one(
  library: settings.Library, config: BuildConfig, output: pathlib.Path
) -> Binary:
  """Builds a library for one TensorFlow, with the load check and its record."""
  if isinstance(library, BuildOptions):
    with builder.built(library, config) as built:
      shutil.copy(built.file, output)
    scrubbing.scrub(output)
    return Binary(output, built.inputs)
  run(library, config)
  made = elf.Elf(library.output)
  manylinux.refuse_simulated(made)
  if made.is_portable != library.portable:
    kind = "portable" if made.is_portable else "not portable"
    raise BuildError(
      f"{library.output} is {kind}. Set portable = "
      f"{str(made.is_portable).lower()} beside its command."
    )
  if own_record := record.read(made):
    if misfit := own_record.misfit(config.tensorflow):
      raise BuildError(
        f"{library.output} {misfit.replace('is installed', 'was asked for')} See "
        f"that the command builds it again when {target.VARIABLE} changes."
      )
    # Its rebuild command may name this machine's paths, and is of no use to a user.
    own_record = dataclasses.replace(own_record, rebuild=config.rebuild)
    record.write(own_record, library.output, str(output), "objcopy")
  else:
    with probe.Probe(config.tensorflow) as prober:
      finish.library(
        library.output,
        str(output),
        prober,
        name=library.output,
        rebuild=config.rebuild,
        objcopy="objcopy",
        is_ours=False,
      )
  scrubbing.scrub(output)
  scrubbing.refuse_folders(output, [config.project, config.tensorflow.root])
  return Binary(output)


def run(command: settings.Command, config: BuildConfig) -> None:
  """Runs a build command. Environment variables tell it what to build for."""
  tensorflow = config.tensorflow
  print(
    f"tf_opkit: running `{command.line}` for {tensorflow.name}...",
    file=sys.stderr,
  )
  variables = {
    "PYTHON_BIN_PATH": sys.executable,
    target.PROJECT_VARIABLE: config.project,
  }
  if not tensorflow.is_portable:
    variables[target.VARIABLE] = json.dumps(dataclasses.asdict(tensorflow))
  # Not a pipe, which a server that the command starts would keep open.
  with tempfile.TemporaryFile() as log:
    status = subprocess.call(
      command.line,
      shell=True,
      cwd=command.root,
      env=os.environ | variables,
      stdin=subprocess.DEVNULL,
      stdout=log,
      stderr=log,
    )
    log.seek(0)
    last_lines = _text.decode(b"".join(log.readlines()[-60:]))
  if status:
    raise BuildError(f"`{command.line}` exited with {status}:\n{last_lines}")
