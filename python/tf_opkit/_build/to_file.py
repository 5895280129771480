"""Builds a library to a file, without loading it."""

import os
import pathlib
import shutil
import sys
import tempfile
from collections.abc import Iterable

from tf_opkit._build import builder, orders
from tf_opkit._toolchain import errors, plan, recipe, target


def build_library(
  srcs: recipe.Paths,
  output: recipe.Path,
  *,
  gpu_srcs: recipe.Paths = (),
  include_dirs: recipe.Paths = (),
  defines: recipe.Defines = (),
  copts: Iterable[str] = (),
  linkopts: Iterable[str] = (),
  nvcc_opts: Iterable[str] = (),
  cuda: bool | None = None,
  tensorflow_cc: bool = False,
  root: recipe.Path | None = None,
) -> pathlib.Path:
  """Compiles, links and checks ops as `load_sources` does, but loads nothing.

  `output` is a .so file in a folder that exists. It is replaced whole or not at
  all, and `root` does not apply to it. `load_sources` documents the other arguments.

  Returns:
    The path of `output`.

  Raises:
    BuildError: The sources do not compile, or the result does not load.
  """
  what = recipe.make(
    srcs,
    gpu_srcs=gpu_srcs,
    include_dirs=include_dirs,
    defines=defines,
    copts=copts,
    linkopts=linkopts,
    nvcc_opts=nvcc_opts,
    cuda=cuda,
    tensorflow_cc=tensorflow_cc,
    root=root,
  )
  write(what, file := pathlib.Path(output), "tf_opkit.build_library(...)")
  return file


def check_output(output: pathlib.Path) -> None:
  """Refuses a name that may be a source's, and a folder that is not there."""
  if ".so" not in output.suffixes or not output.parent.is_dir():
    raise errors.BuildError(
      f"{output} must be a .so file in a folder that exists."
    )


def write(what: recipe.Recipe, output: pathlib.Path, rebuild: str) -> None:
  """Builds a library, and puts it at `output` by a rename."""
  check_output(output)
  order = orders.Order(
    target.for_building(what.portable),
    rebuild,
    project=os.environ.get(plan.PROJECT_VARIABLE, ""),
  )
  with builder.built(what, order) as built:
    try:
      with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        os.replace(shutil.copy(built.file, scratch), output)
    except OSError as error:
      raise errors.BuildError(
        f"Cannot write {output}: {error.strerror}."
      ) from None
  if output.suffix == ".so" and (hidden := output.with_suffix(".py")).exists():
    print(
      f"tf_opkit: {output.name} hides {hidden.name}, as `import {output.stem}` takes "
      f"a .so file first. To import that, name the library _{output.name}.",
      file=sys.stderr,
    )
