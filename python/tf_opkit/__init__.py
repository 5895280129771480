"""Build, test and ship TensorFlow custom ops.

Importing this package imports neither TensorFlow nor any op library.
"""

from typing import Any

from tf_opkit._build.to_file import build_library
from tf_opkit._live.gradients import register_gradient
from tf_opkit._live.inline import load_inline
from tf_opkit._live.sources import load_sources
from tf_opkit._runtime.loader import load_library
from tf_opkit._toolchain.errors import BuildError, OpLibraryError

__all__ = [
  "BuildError",
  "OpLibraryError",
  "build_library",
  "load_inline",
  "load_library",
  "load_sources",
  "register_gradient",
]


def load_ipython_extension(ipython: Any) -> None:
  """What `%load_ext tf_opkit` calls."""
  from tf_opkit._live import notebook

  notebook.load_extension(ipython)
