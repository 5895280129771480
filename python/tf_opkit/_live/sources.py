"""Builds and loads ops from a script or a notebook."""

import dataclasses
import types
from collections.abc import Iterable

from tf_opkit import _forks
from tf_opkit._build import builder, orders
from tf_opkit._debug import watching
from tf_opkit._runtime import clashes
from tf_opkit._toolchain import errors, recipe, target

# The library that each source is in.
_loaded_from: dict[str, str] = {}


def load_sources(
  srcs: recipe.Paths,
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
) -> types.ModuleType:
  """Compiles, links, checks and loads ops, with the flags of the Bazel rule.

  Sources that include opkit/op.h, and nothing of TensorFlow's, give a portable
  library. The result is cached, and built again whenever an empty cache might give
  another. After an edit, a second call replaces the ops' code throughout the
  process. What cannot take the new code raises an error when it is used.

  Args:
    srcs: One source file or several. Those named .cu or .cu.cc need nvcc.
    gpu_srcs: CUDA sources that are left out where no nvcc can build them.
    include_dirs: Folders to search for headers.
    defines: Macros, as "NAME" and "NAME=VALUE" or as a dict.
    copts: Compiler flags. The wheel's C++ standard and ABI macros override them.
    linkopts: Linker flags, and paths of libraries.
    nvcc_opts: Flags for nvcc.
    cuda: True requires nvcc, and False leaves out all CUDA sources.
    tensorflow_cc: Whether to link to libtensorflow_cc, for XLA or kernel helpers.
    root: Where relative paths start, those in flags too. By default, the current
      folder.

  Returns:
    A module with a function for each op.

  Raises:
    BuildError: The sources do not compile, or the result does not load.
    OpLibraryError: Other sources gave the process one of the ops or kernels, or
      the earlier build of these cannot be replaced. That stays in place.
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
  return load(what)


def load(
  what: recipe.Recipe, origin: object = None, also_kin: str = ""
) -> types.ModuleType:
  """Does as `load_sources`. `versions.Loaded` explains the later arguments."""
  order = orders.for_this_process("tf_opkit.load_sources(...)", what.portable)
  with _forks.held_off:  # They import TensorFlow, and what only Linux has.
    target.installed()
    from tf_opkit._live import output, reloading, safety
  output.to_notebook()
  kin = frozenset(filter(None, [*what.srcs, *what.gpu_srcs, also_kin]))
  with builder.built(
    watching.for_debugging(what), dataclasses.replace(order, reloadable=True)
  ) as (library, _):
    try:
      module = reloading.load(str(library), origin or what, kin)
    except errors.OpLibraryError as error:
      if clashes.owner_in(error) in map(_loaded_from.get, what.srcs):
        raise safety.refusal(str(library), safety.HIDDEN) from None
      raise
  _loaded_from.update(dict.fromkeys(what.srcs, str(library.resolve())))
  return module
