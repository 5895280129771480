"""Finds every incompatibility in a library."""

import pathlib

from tf_opkit._port import cpp, pyproject
from tf_opkit._port.bazel import porting as bazel
from tf_opkit._port.python import porting as python
from tf_opkit._port.python.module import Module
from tf_opkit._port.source import Source
from tf_opkit._port.tree import Tree


def examine(folder: pathlib.Path, tensorflow: str) -> list[Source]:
  """Returns a folder's files, with their problems and edits. It writes nothing.

  Args:
    folder: The library's folder.
    tensorflow: The minor version that a new pyproject.toml names.
  """
  tree = Tree(folder)
  modules = {x.path: Module(x) for x in tree.with_suffix(".py")}
  cpp.port(tree)
  pyproject.port(tree, modules, tensorflow)
  bazel.port(tree, python.port(tree, modules))
  return list(tree.sources.values())
