"""Builds and loads ops from a string."""

import dataclasses
import os
import re
import types
from typing import Any

from tf_opkit._build import cache
from tf_opkit._live import sources
from tf_opkit._toolchain import errors, recipe

_ANY_STRING = "inline"  # No source has this path.


def load_inline(
  source: str,
  *,
  name: str | None = None,
  srcs: recipe.Paths = (),
  **options: Any,
) -> types.ModuleType:
  """Does as `load_sources`, for C++ in a string.

  Its ops replace those of the same names from any earlier string.

  Args:
    source: The text. An include in quotes starts at `root`.
    name: The file name that messages give it. With .cu or .cu.cc it is CUDA.
    srcs: Files to build with it.
    **options: Those of `load_sources`.

  Returns:
    A module with a function for each op.

  Raises:
    BuildError: The sources do not compile, or the result does not load.
    OpLibraryError: The ops are taken, or cannot be replaced.
  """
  if not isinstance(source, str) or re.fullmatch(r"[^\s;(]*", source):
    raise errors.BuildError(
      f"load_inline takes the text of C++ code, but got {source!r:.80}. For a file, "
      "use load_sources."
    )
  file = name or "inline"
  if not re.fullmatch(r"\w[\w.+-]{0,60}", file):
    raise errors.BuildError(
      f"The name {name!r} cannot be a file's. Use up to 60 letters and digits."
    )
  file += ".cc" * (not file.endswith(recipe.COMPILED))

  with cache.kept(file, source.encode(errors="replace")) as path:
    others = [srcs] if isinstance(srcs, str | os.PathLike) else list(srcs)
    what = recipe.make([path, *others], **options)
    root = what.folder or os.getcwd()
    what = dataclasses.replace(what, roots=(root,))
    try:
      return sources.load(what, origin=name or what, also_kin=_ANY_STRING)
    except errors.BuildError as error:
      raise errors.BuildError(
        str(error).replace(f"{path.parent}/", "")
      ) from None
