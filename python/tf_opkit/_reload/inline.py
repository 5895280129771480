"""Builds and loads ops from a string."""

import dataclasses
import os
import re
import types
from typing import Any

from tf_opkit._build.cache import store
from tf_opkit._errors import BuildError
from tf_opkit._reload import sources
from tf_opkit._toolchain.options import (
  SOURCE_SUFFIXES,
  BuildOptions,
  Paths,
  as_list,
)

_ANY_STRING = (
  "inline"  # The source key that all strings share. It is not a path.
)


def load(
  source: str, name: str | None, srcs: Paths, **arguments: Any
) -> types.ModuleType:
  """See `tf_opkit.load_inline`."""
  if not isinstance(source, str) or re.fullmatch(r"[^\s;(]*", source):
    raise BuildError(
      f"load_inline takes the text of C++ code, but got {source!r:.80}. For a file, "
      "use load_sources."
    )
  file = name or "inline"
  if not re.fullmatch(r"\w[\w.+-]{0,60}", file):
    raise BuildError(
      f"The name {name!r} cannot be a file's. Use up to 60 letters and digits."
    )
  if not file.endswith(SOURCE_SUFFIXES):
    file += ".cc"

  with store.kept(file, source.encode(errors="replace")) as path:
    options = BuildOptions.parse([path, *as_list(srcs)], **arguments)
    root = options.root or os.getcwd()
    options = dataclasses.replace(options, quote_dirs=(root,))
    try:
      return sources.load(
        options, origin=name or options, extra_key=_ANY_STRING
      )
    except BuildError as error:
      raise BuildError(str(error).replace(f"{path.parent}/", "")) from None
