"""Runs tf_opkit/_drivers/cmake.py, of this copy of the package."""

import os
import sys

sys.path.insert(0, os.path.abspath(f"{__file__}/../../.."))
import tf_opkit  # noqa: F401

del sys.path[0]  # A module in site-packages might shadow the standard library.
from tf_opkit._drivers import cmake

if __name__ == "__main__":
  cmake.main()
