"""The library of planted.cc, and what is planted in it."""

import pathlib
import re
import unittest

from tests import support
from tf_opkit._toolchain import simulated

SOURCE = pathlib.Path(__file__).with_name("planted.cu.cc")

# For each op whose defect has a line: its kind, and that line.
MARKED = {
  found[1]: (found[2], number)
  for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
  if (found := re.search(r"// (\w+): ([a-z-]+)$", line))
}


def library():
  """Returns its path, or skips the test."""
  path = support.built("python/tests/simulator/planted_ops.so")
  if not simulated.is_on():
    raise unittest.SkipTest("this needs --config=simulated_gpu")
  return path
