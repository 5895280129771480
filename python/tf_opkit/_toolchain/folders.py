"""Where TF OpKit keeps what it installs and builds.

This file imports nothing of ours, as the installer of TensorFlow runs it by path.
tools/bazel, which projects copy and must stand alone, follows the same rule.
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
