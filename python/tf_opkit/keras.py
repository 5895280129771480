"""Portable ops in Keras 3. This module imports only the back end that Keras has."""

import importlib
import os
import types

from tf_opkit._load import other_hosts

__all__ = ["load_library"]


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """Loads portable ops as functions for the `call` of a layer, on any back end.

  Args:
    path: A library that was built with opkit/op.h.

  Returns:
    A module with a function for each op.

  Raises:
    OpLibraryError: The file is missing or damaged, or is not portable.
    ImportError: Keras 3 is missing, or has a back end that cannot run such ops.
  """
  keras_host = other_hosts.host_module("keras")
  other_hosts.portable_file(path)
  module: types.ModuleType = keras_host.module_of(
    {
      "tensorflow": lambda: importlib.import_module("tf_opkit").load_library(
        path
      ),
      "jax": lambda: other_hosts.load_library("jax", path),
      "torch": lambda: other_hosts.load_library("torch", path),
    }
  )
  return module
