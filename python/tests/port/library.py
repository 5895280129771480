"""An old library in a temporary folder, and `opkit port` on it."""

import pathlib
import tempfile
import textwrap
import unittest

from absl.testing import parameterized

try:
  from click import testing
except ImportError:
  raise unittest.SkipTest("this Python lacks click") from None

from tf_opkit._cli import main

OP = """\
#include "tensorflow/core/framework/op.h"
tensorflow::Status Check() { return tensorflow::Status::OK(); }
"""


class PortTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    home = self.enter_context(tempfile.TemporaryDirectory())
    self.home = pathlib.Path(home).resolve()
    self.root = self.home / "old_ops"

  def write(self, files):
    for name, text in files.items():
      (self.root / name).parent.mkdir(parents=True, exist_ok=True)
      data = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
      (self.root / name).write_bytes(data)

  def read(self, name):
    return (self.root / name).read_text()

  def contents(self, root=None):
    root = root or self.root
    paths = filter(pathlib.Path.is_file, root.rglob("*"))
    return {str(x.relative_to(root)): x.read_bytes() for x in paths}

  def run_port(self, *arguments, folder=".", status=0):
    result = testing.CliRunner().invoke(
      main.opkit,
      ["port", str(self.root / folder), *arguments],
      catch_exceptions=False,
    )
    self.assertEqual(result.exit_code, status, result.stderr)
    return result

  def port(self, files, folder="."):
    """Returns the problems left for the user. A second run must change nothing."""
    self.write(files)
    said = self.run_port("--write", folder=folder).stderr
    self.assertEqual(self.run_port(folder=folder).stdout, "")
    return (
      said.partition("Left for you:\n")[2].partition("\n\n")[0].splitlines()
    )
