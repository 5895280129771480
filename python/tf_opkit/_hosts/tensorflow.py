"""Loads op libraries into TensorFlow, and their portable ops into its XLA too."""

import os
import types

from tf_opkit._hosts import xla
from tf_opkit._load import loader


def load_library(path: str | os.PathLike[str]) -> types.ModuleType:
  """See `tf_opkit.load_library`."""
  return loader.load(path, on_load=xla.serve)
