"""`opkit config`."""

import re
import shlex

from tf_opkit import _layout
from tf_opkit._toolchain import compiler, target
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan


def words(
  *,
  cxxflags: bool,
  ldflags: bool,
  cmake_dir: bool,
  tensorflow_cc: bool,
  portable: bool,
) -> list[str]:
  """Returns the flags and paths that the options select, as shell words."""
  found = []
  if cxxflags or ldflags:
    options = BuildOptions(tensorflow_cc=tensorflow_cc, portable=portable)
    plan = Plan(
      target.for_building(portable),
      compiler.Compiler([], ""),
      options.with_our_headers(),
      project=target.given_project(),
    )
  if cxxflags:
    found += plan.compile_flags("c++")
  if ldflags:
    libraries = [
      f"-L{plan.tensorflow.root}",
      *(f"-l:{x}" for x in plan.sonames),
    ]
    # Leave out $ORIGIN, which `make` would pass to a shell to expand.
    found += [
      "-shared",
      *(x for x in plan.link_flags(libraries) if "$" not in x),
    ]
  # A shell does not remove quotes from the output of $(...), so quote only the words
  # that contain whitespace.
  found = [shlex.quote(x) if re.search(r"\s", x) else x for x in found]
  return [*found, str(_layout.PACKAGE / "cmake")] if cmake_dir else found
