"""Runs pytest where the user stands, with the libraries that Bazel built."""

import os
import sys

import pytest

# From the runfiles, before pytest can find them in the source tree.
import tests.support  # noqa: F401
import tf_opkit  # noqa: F401

if __name__ == "__main__":
  os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
  sys.exit(pytest.main(sys.argv[1:]))
