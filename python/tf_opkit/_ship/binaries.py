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
from concurrent import futures
from typing import NamedTuple

from tf_opkit._build import builder, orders
from tf_opkit._library import elf, finish, picker, probe, record
from tf_opkit._ship import manylinux, packing, scrubbing, settings, tensorflows
from tf_opkit._toolchain import cuda, errors, plan, recipe, target

_REBUILD = "pip install --force-reinstall, of the package that it came in"
_FEWEST_TO_PRECOMPILE = 3  # Sources. The header takes as long as two of them.


class Binary(NamedTuple):
  """A library for one TensorFlow, and the files known to have gone into it."""

  file: pathlib.Path
  inputs: Sequence[str] = ()


def _with_all_kernels(library: settings.Library) -> settings.Library:
  if isinstance(library, settings.Command) or not library.gpu_srcs:
    return library
  return dataclasses.replace(library, cuda=packing.wants_cuda(library.cuda))


def build(
  libraries: Mapping[str, settings.Library],
  versions: Sequence[str],
  folder: pathlib.Path,
) -> dict[str, list[Binary]]:
  """Builds each library into the subfolder that is its key, oldest version first."""
  order = orders.Order(target.PORTABLE, _REBUILD)
  found = {
    place: [_into(folder, place, library, order)]
    for place, library in libraries.items()
    if library.portable
  }
  classic = {
    place: _with_all_kernels(x)
    for place, x in libraries.items()
    if not x.portable
  }
  return found | (_for_each(classic, versions, folder) if classic else {})


def _for_each(
  libraries: Mapping[str, settings.Library],
  versions: Sequence[str],
  folder: pathlib.Path,
) -> dict[str, list[Binary]]:
  with_cuda = any(library.cuda for library in libraries.values())
  recipes = [x for x in libraries.values() if isinstance(x, recipe.Recipe)]
  # A command works in one folder, and so for one version at a time.
  workers = min(len(versions), orders.cores())
  workers = workers if len(recipes) == len(libraries) else 1
  many = sum(len(what.srcs) for what in recipes) >= _FEWEST_TO_PRECOMPILE

  def for_one(tensorflow: target.Target) -> list[Binary]:
    order = orders.Order(tensorflow, _REBUILD, many, orders.cores() // workers)
    return [_into(folder, place, x, order) for place, x in libraries.items()]

  with tensorflows.obtained(versions, with_cuda) as targets:
    pool = futures.ThreadPoolExecutor(workers)
    try:
      jobs = [pool.submit(for_one, tensorflow) for tensorflow in targets]
      futures.wait(jobs, return_when=futures.FIRST_EXCEPTION)
    finally:
      pool.shutdown(cancel_futures=True)
  rows = [job.result() for job in jobs]
  return {place: [row[i] for row in rows] for i, place in enumerate(libraries)}


def _into(
  folder: pathlib.Path,
  place: str,
  library: settings.Library,
  order: orders.Order,
) -> Binary:
  order = dataclasses.replace(order, project=library.folder or os.getcwd())
  name = picker.binary_name(order.tensorflow.version, order.tensorflow.root)
  (folder / place).mkdir(parents=True, exist_ok=True)
  try:
    return _one(library, order, folder / place / name)
  except errors.OpLibraryError as error:
    advice = (
      f"\n{packing.WITHOUT_CUDA}"
      if isinstance(error, cuda.UnsuitableError)
      else ""
    )
    raise errors.BuildError(
      f"Cannot build {place} for {order.tensorflow.name}: {error}{advice}"
    ) from None


def _one(
  library: settings.Library, order: orders.Order, output: pathlib.Path
) -> Binary:
  """Builds a library for one TensorFlow, with the load check and its record."""
  if isinstance(library, recipe.Recipe):
    with builder.built(library, order) as built:
      shutil.copy(built.file, output)
    scrubbing.scrub(output)
    return Binary(output, built.inputs)
  run(library, order)
  made = elf.Elf(library.output)
  manylinux.refuse_simulated(made)
  if made.is_portable != library.portable:
    raise errors.BuildError(
      f"{library.output} is {'not ' * library.portable}portable. Set portable = "
      f"{str(made.is_portable).lower()} beside its command."
    )
  if facts := record.read(made):
    if misfit := facts.misfit(order.tensorflow):
      raise errors.BuildError(
        f"{library.output} {misfit.replace('is installed', 'was asked for')} See "
        f"that the command builds it again when {target.VARIABLE} changes."
      )
    # Its own command may name this machine's paths, and is of no use to a user.
    facts = dataclasses.replace(facts, rebuild=order.rebuild)
    record.write(facts, library.output, str(output), "objcopy")
  else:
    with probe.Probe(order.tensorflow) as prober:
      finish.library(
        library.output,
        str(output),
        prober,
        name=library.output,
        rebuild=order.rebuild,
        objcopy="objcopy",
      )
  scrubbing.scrub(output)
  scrubbing.refuse_folders(output, [order.project, order.tensorflow.root])
  return Binary(output)


def run(command: settings.Command, order: orders.Order) -> None:
  """Runs a command, which learns what to build for from the environment."""
  tensorflow = order.tensorflow
  print(
    f"tf_opkit: running `{command.line}` for {tensorflow.name}...",
    file=sys.stderr,
  )
  variables = {
    "PYTHON_BIN_PATH": sys.executable,
    plan.PROJECT_VARIABLE: order.project,
  }
  if not tensorflow.is_portable:
    variables[target.VARIABLE] = json.dumps(dataclasses.asdict(tensorflow))
  # Not a pipe, which a server that the command starts would keep open.
  with tempfile.TemporaryFile("w+", errors="replace") as log:
    status = subprocess.call(
      command.line,
      shell=True,
      cwd=command.folder,
      env=os.environ | variables,
      stdin=subprocess.DEVNULL,
      stdout=log,
      stderr=log,
    )
    log.seek(0)
    said = "".join(log.readlines()[-60:])
  if status:
    raise errors.BuildError(f"`{command.line}` exited with {status}:\n{said}")
