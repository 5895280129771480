"""Build, test and ship TensorFlow custom ops.

Each function imports what it needs at its first call, so importing this package
imports neither TensorFlow nor any op library.
"""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any, TypeVar

from tf_opkit import _forks, _other_systems
from tf_opkit._errors import BuildError, OpLibraryError

if TYPE_CHECKING:
  import pathlib
  from collections.abc import Callable, Iterator
  from types import ModuleType

  # Type checkers have this module built in. Python 3.10 has no typing.Unpack.
  from typing_extensions import Unpack

  from tf_opkit._toolchain.keywords import BuildKeywords
  from tf_opkit._toolchain.options import Path, Paths

  _Function = TypeVar("_Function", bound=Callable[..., Any])

__all__ = [
  "BuildError",
  "OpLibraryError",
  "build_library",
  "load_inline",
  "load_library",
  "load_sources",
  "register_gradient",
]

if sys.platform != "linux":
  _other_systems.refuse_the_rest()


@contextlib.contextmanager
def _with_tensorflow() -> Iterator[None]:
  """Wraps imports that need TensorFlow. If it is missing, says what to install."""
  with _forks.held_off:
    from tf_opkit._toolchain import target

    target.import_tensorflow()
    yield


def load_library(path: Path) -> ModuleType:
  """Loads an op library, as `tf.load_op_library` does, if that is safe.

  A library built by TF OpKit carries a record of what it registers. If the record
  does not show that the load is safe, the library is first loaded in a child
  process, which takes about a second. This function is thread-safe.

  Args:
    path: A shared library that registers ops, kernels or both.

  Returns:
    A module with a function for each of the library's own ops. The same file,
    a link to it or a copy of it gives the same module.

  Raises:
    OpLibraryError: The file is missing or damaged, was built for another
      TensorFlow, lacks a symbol, repeats an op or a kernel that the process
      already has, or would end the process. Nothing has been registered.
  """
  with _with_tensorflow():
    from tf_opkit._load import tensorflow
  return tensorflow.load_library(path)


def load_sources(srcs: Paths, **options: Unpack[BuildKeywords]) -> ModuleType:
  """Compiles, links, checks and loads ops, with the flags of the Bazel rule.

  Sources that include opkit/op.h, and nothing of TensorFlow's, give a portable
  library. The result is cached, and built again whenever a fresh build might
  differ. After an edit, a second call replaces the ops' code throughout the
  process. An object that cannot switch to the new code raises an error when used.

  Args:
    srcs: One source file or several. Those named .cu or .cu.cc need nvcc.
    **options: Any of these.
      gpu_srcs: CUDA sources that are left out where no nvcc can build them.
      include_dirs: Folders to search for headers.
      defines: Macros, as "NAME" and "NAME=VALUE" or as a dict.
      copts: Compiler flags. TensorFlow's C++ standard and ABI macros override them.
      linkopts: Linker flags, and paths of libraries.
      nvcc_opts: Flags for nvcc.
      cuda: True requires nvcc, and False leaves out all CUDA sources.
      tensorflow_cc: Link to libtensorflow_cc, for XLA or kernel helpers.
      root: Where relative paths start, those in flags too. By default, the
        current folder.

  Returns:
    A module with a function for each op.

  Raises:
    BuildError: The sources do not compile, or the result does not load.
    OpLibraryError: Other sources gave the process one of the ops or kernels, or
      the earlier build of these sources cannot be replaced. It stays in place.
  """
  with _with_tensorflow():
    from tf_opkit._reload import sources
    from tf_opkit._toolchain.options import BuildOptions
  return sources.load(BuildOptions.parse(srcs, **options))


def load_inline(
  source: str,
  *,
  name: str | None = None,
  srcs: Paths = (),
  **options: Unpack[BuildKeywords],
) -> ModuleType:
  """Like `load_sources`, for C++ in a string.

  Its ops replace those of the same names from any earlier string.

  Args:
    source: The text. An include in quotes starts at `root`.
    name: The file name that messages give it. A name that ends in .cu or .cu.cc
      makes it a CUDA source.
    srcs: Files to build with it.
    **options: The options of `load_sources`.

  Returns:
    A module with a function for each op.

  Raises:
    BuildError: The sources do not compile, or the result does not load.
    OpLibraryError: The ops are taken, or cannot be replaced.
  """
  with _with_tensorflow():
    from tf_opkit._reload import inline
  return inline.load(source, name, srcs, **options)


def build_library(
  srcs: Paths, output: Path, **options: Unpack[BuildKeywords]
) -> pathlib.Path:
  """Compiles, links and checks ops as `load_sources` does, but loads nothing.

  Args:
    srcs: One source file or several.
    output: A .so file in a folder that exists. It is replaced whole or not at all.
    **options: The options of `load_sources`. `root` does not apply to `output`.

  Returns:
    The path of `output`.

  Raises:
    BuildError: The sources do not compile, or the result does not load.
  """
  with _forks.held_off:
    from tf_opkit._build.output import write
    from tf_opkit._load import debugging
    from tf_opkit._toolchain.options import BuildOptions
  parsed = debugging.for_debugging(BuildOptions.parse(srcs, **options))
  return write(parsed, output, "tf_opkit.build_library(...)")


def register_gradient(op_name: str) -> Callable[[_Function], _Function]:
  """Like `tf.RegisterGradient`, but replaces any gradient that the op has.

  So the code that uses it can run again, as a notebook's cell does. A tf.function
  that holds the last gradient is traced again, at its next call.

  Args:
    op_name: As REGISTER_OP spells it. The op must be loaded.

  Raises:
    TypeError: `op_name` is not a string.
    LookupError: There is no such op.
  """
  with _with_tensorflow():
    from tf_opkit._reload import gradients
  return gradients.register_gradient(op_name)


def load_ipython_extension(ipython: Any) -> None:
  """Adds the cell magic `%%opkit`. `%load_ext tf_opkit` calls this."""
  from tf_opkit import _notebook

  _notebook.load_extension(ipython, load_inline)
