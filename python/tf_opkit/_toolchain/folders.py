"""Where TF OpKit keeps what it installs and builds.

This file imports nothing from tf_opkit, because third_party/py/environment.py runs it
by path. tools/bazel repeats its logic, since projects copy that script.
"""

import os
import pathlib


def cache() -> pathlib.Path:
  """Returns the user's cache, which may not exist yet."""
  folder = os.environ.get("OPKIT_CACHE") or os.path.join(
    os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tf-opkit"
  )
  return pathlib.Path(os.path.abspath(os.path.expanduser(folder)))


if __name__ == "__main__":
  print(cache())
