"""Where this package's files are.

Users' Bazel projects read both names. They link to `BUILD`, `tf_ops`, `third_party`
and `tools` in WORKSPACE, so the rules can use nothing outside those.
"""

import os
import pathlib

# Links are not followed, so that under Bazel we stay in the runfiles.
PACKAGE = pathlib.Path(os.path.abspath(__file__)).parent

# Where tf_ops/ and tools/ are: in an installed package, a checkout or runfiles.
WORKSPACE = PACKAGE / "_workspace"
if not WORKSPACE.exists():
  WORKSPACE = PACKAGE.parents[1]


def real_folder(file: str) -> str:
  """Returns the folder of a file of WORKSPACE, with links followed.

  It is the same from any program's runfiles, so they can share what is cached.
  """
  return os.path.dirname(os.path.realpath(WORKSPACE / file))
