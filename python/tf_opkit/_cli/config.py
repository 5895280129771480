"""`opkit config`."""

import os
import re
import shlex

from tf_opkit import _layout
from tf_opkit._toolchain import compiler, plan, quiet, recipe, target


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
    if not portable:
      quiet.import_tensorflow()
    what = recipe.Recipe((), tensorflow_cc=tensorflow_cc, portable=portable)
    tensorflow = target.for_building(portable)
    how = plan.Plan(
      tensorflow,
      compiler.Compiler([], ""),
      what.with_helpers(),
      project=os.environ.get(plan.PROJECT_VARIABLE, ""),
    )
    found += how.compile_flags("c++") * cxxflags
    libraries = [f"-L{how.tensorflow.root}", *(f"-l:{x}" for x in how.sonames)]
    # make would hand $ORIGIN to a shell.
    linking = [x for x in how.link_flags(libraries) if "$" not in x]
    found += ["-shared", *linking] * ldflags
  # In $(...), a shell keeps quotes, so only a word that it would split gets them.
  found = [shlex.quote(x) if re.search(r"\s", x) else x for x in found]
  return found + [str(_layout.PACKAGE / "cmake")] * cmake_dir
