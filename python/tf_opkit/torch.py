"""Portable ops in PyTorch. This module imports no TensorFlow."""

import os
import types

from tf_opkit._load import other_hosts

__all__ = ["load_library"]


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """Loads portable ops as functions of PyTorch's tensors.

  They take what the TensorFlow functions take, and work with autograd, `torch.vmap`,
  `torch.compile` and `torch.export`. Each has as `operator` its entry in `torch.ops`,
  which takes every attr. The process may load the same file into other frameworks too.

  Args:
    path: A library that was built with opkit/op.h.

  Returns:
    A module with a function for each op. A file that has changed gives a new one.

  Raises:
    OpLibraryError: The file is missing or damaged, or is not portable.
    ImportError: PyTorch is missing, or older than 2.10.
  """
  return other_hosts.load_library("torch", path)
