"""Builds and loads ops from a script or a notebook."""

import types
from collections.abc import Iterable

from tf_opkit._build import builder, orders
from tf_opkit._runtime import clashes, loader
from tf_opkit._toolchain import errors, recipe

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

  The result is cached, and built again whenever an empty cache might give
  another.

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
    OpLibraryError: The process has one of the ops or kernels already.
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


def load(what: recipe.Recipe) -> types.ModuleType:
  """Does as `load_sources`, for arguments that have been checked."""
  order = orders.for_this_process("tf_opkit.load_sources(...)")
  with builder.built(what, order) as (library, _):
    try:
      module = loader.load_library(library)
    except errors.OpLibraryError as error:
      for source in what.srcs:
        if _loaded_from.get(source) == clashes.owner_in(error):
          raise errors.OpLibraryError(
            f"This process has already loaded an earlier build of {source}, and "
            "TensorFlow cannot unload ops. Restart Python (in a notebook, the "
            f"kernel) to use the new one, or rename the op.\n{error}"
          ) from None
      raise
  _loaded_from.update(dict.fromkeys(what.srcs, str(library.resolve())))
  return module
