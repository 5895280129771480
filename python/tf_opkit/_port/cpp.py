"""Ports C++ and CUDA."""

import functools
import os
import re

from tf_opkit._port import tree as trees
from tf_opkit._toolchain import old_spellings

_INCLUDE = re.compile(r'#[ \t]*include[ \t]*"(tensorflow/[^"\r\n]+)"')


def port(tree: trees.Tree) -> None:
  """Fixes old spellings, and includes of headers that left TensorFlow's tree."""

  folders = {
    folder
    for path in tree.sources
    for folder in path.parents[: len(path.parts) - len(tree.root.parts)]
  }

  @functools.cache
  def is_own_header(name: str) -> bool:
    parts = name.split("/")
    if tree.ending(parts) or tree.moved(parts):
      return True
    # Eigen's headers have no suffix, so the tree has not read them.
    return any(os.path.isfile(folder / name) for folder in folders)

  for source in tree.with_suffix(trees.CPP_SUFFIXES):
    for use in old_spellings.find(source.text, is_own_header):
      if use.replacement is None:
        source.report_unfixed(use.start, use.advice)
      else:
        source.replace(use.start, use.end, use.replacement, use.advice)
    for found in _INCLUDE.finditer(source.text):
      parts = found[1].split("/")
      if not tree.ending(parts) and (header := tree.moved(parts)):
        new = os.path.relpath(header, source.path.parent)
        source.replace(*found.span(1), new, f"{found[1]} is now {new}.")
