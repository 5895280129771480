"""A test with a folder of sources."""

import contextlib
import io
import os
import pathlib
import unittest.mock

import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support


class TestCase(tf.test.TestCase, parameterized.TestCase):
  has_own_cache = False

  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir(), "my café, $(false) #1")
    self.folder.mkdir()
    self.cache = self.folder.parent / "cache"
    cache = str(self.cache) if self.has_own_cache else support.CACHE
    self.enter_context(unittest.mock.patch.dict(os.environ, OPKIT_CACHE=cache))
    os.environ.pop("OPKIT_CACHE_MB", None)

  def write(self, name, text):
    path = self.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path

  def refused(self, pattern, *args, **kwargs):
    with self.assertRaisesRegex(tf_opkit.BuildError, pattern):
      tf_opkit.load_sources(*args, **kwargs)

  def script(self, name, text):
    path = self.write(name, f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)

  def printed(self, *args, **kwargs):
    """Returns what load_sources printed."""
    with contextlib.redirect_stderr(io.StringIO()) as output:
      tf_opkit.load_sources(*args, **kwargs)
    return output.getvalue()
