"""Finds testdata/portable.cc's binary. It imports no TensorFlow."""

import atexit
import functools
import os
import pathlib
import tempfile

import tf_opkit

SOURCE = (
  pathlib.Path(os.path.abspath(__file__)).parents[1] / "testdata/portable.cc"
)


@functools.cache
def path():
  """Returns what Bazel or .ci/every-tensorflow built, or else builds it."""
  if not (file := SOURCE.with_suffix(".so")).exists():
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    tf_opkit.build_library(SOURCE, file := pathlib.Path(folder.name, file.name))
  return str(file)
