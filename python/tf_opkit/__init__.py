"""Build, test and ship TensorFlow custom ops.

Importing this package imports neither TensorFlow nor any op library.
"""

from tf_opkit._build.to_file import build_library
from tf_opkit._runtime.loader import load_library
from tf_opkit._runtime.sources import load_sources
from tf_opkit._toolchain.errors import BuildError, OpLibraryError

__all__ = [
  "BuildError",
  "OpLibraryError",
  "build_library",
  "load_library",
  "load_sources",
]
