"""Portable ops in JAX. This module imports no TensorFlow."""

import os
import types

from tf_opkit._load import other_hosts

__all__ = ["load_library"]


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """Loads portable ops as functions of JAX arrays.

  They take what the TensorFlow functions take, and work under `jit`, `vmap`, `grad`,
  `shard_map` and `jax.export`. Attrs and constant inputs must be static. The process
  may load the same file into other frameworks too, before or after.

  Args:
    path: A library that was built with opkit/op.h.

  Returns:
    A module with a function for each op. A file that has changed gives a new one.

  Raises:
    OpLibraryError: The file is missing or damaged, or is not portable.
    ImportError: JAX is missing, or older than 0.5.
  """
  return other_hosts.load_library("jax", path)
