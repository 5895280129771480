"""The library of planted.cc, and what is planted in it."""

import dataclasses
import functools
import pathlib
import re
import unittest

from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._toolchain import simulated
from tf_opkit._toolchain.options import BuildOptions

SOURCE = pathlib.Path(__file__).with_name("planted.cu.cc")

# For each op whose defect has a line: its kind, and that line.
MARKED = {
  found[1]: (found[2], number)
  for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
  if (found := re.search(r"// (\w+): ([a-z-]+)$", line))
}


@functools.cache
def library():
  """Returns its path, or skips the test. Without Bazel, it is built first."""
  if not simulated.is_on():
    raise unittest.SkipTest("this needs the simulated GPU")
  if (bazels := SOURCE.with_name("planted_ops.so")).exists():
    return bazels
  options = BuildOptions.parse(
    [SOURCE.with_name("planted.cc"), SOURCE], nvcc_opts=["--extended-lambda"]
  )
  config = dataclasses.replace(
    BuildConfig.for_this_process(""), may_precompile=False
  )
  with builder.built(options, config) as built:
    return built.file
