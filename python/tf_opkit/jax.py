"""Portable ops in JAX, on the CPU. This module imports no TensorFlow."""

import os
import types

from tf_opkit._toolchain import target

__all__ = ["load_library"]


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """Loads portable ops as functions of JAX arrays.

  They take what the TensorFlow functions take, and run under `jax.jit` and
  `jax.vmap`. Attrs must be static. For a gradient, wrap one in `jax.custom_vjp`.
  The process may load the same file into TensorFlow too, before or after.

  Args:
    path: A library that was built with opkit/op.h.

  Returns:
    A module with a function for each op. A file that has changed gives a new one.

  Raises:
    OpLibraryError: The file is missing or damaged, or is not portable.
    ImportError: JAX is missing, or older than 0.5.
  """
  target.require_linux()
  try:
    from tf_opkit._hosts import jax_library
  except ImportError as error:
    raise ImportError(
      f"tf_opkit.jax needs JAX 0.5 or later ({error}). Run: pip install -U jax"
    ) from None
  return jax_library.load_library(path)
