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
  """Returns what the options ask for."""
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
    # make would hand $ORIGIN to a shell.
    found += [
      "-shared",
      *(x for x in plan.link_flags(libraries) if "$" not in x),
    ]
  # In $(...), a shell keeps quotes, so only a word that it would split gets them.
  found = [shlex.quote(x) if re.search(r"\s", x) else x for x in found]
  return [*found, str(_layout.PACKAGE / "cmake")] if cmake_dir else found
