"""Fixes imports of an op's modules, and of what loads them."""

import pathlib
import re
import sys
from collections.abc import Mapping

from tf_opkit._port import tree as trees
from tf_opkit._port.python import names as tensorflow_names
from tf_opkit._port.python.module import Import, Module, Name

Modules = Mapping[pathlib.Path, Module]

# An import of one of these does not mean a file of that name in the same package.
_INSTALLED = {*sys.stdlib_module_names, "keras", "numpy", "tensorflow"}


class Imports:
  """Fixes the imports of one tree.

  Attributes:
    roots: The folders that the new imports start at.
  """

  def __init__(self, tree: trees.Tree, modules: Modules) -> None:
    self._tree, self._modules = tree, modules
    self.roots: set[pathlib.Path] = set()

  def _own(self, dotted: str) -> str | None:
    """Returns the new name of a module that was in TensorFlow's tree."""
    tree, parts = self._tree, dotted.split(".")
    rest = trees.path_below_old_parent(parts)
    if tree.ending([*parts[:-1], f"{parts[-1]}.py"]) and not rest:
      # It is under a folder called tensorflow, but not in a usual place for op
      # libraries.
      if parts[1:2] in (["core"], ["python"]):
        return None
      rest = tuple(parts[1:])
    if not rest:
      return None
    for ending in (*rest[:-1], f"{rest[-1]}.py"), (*rest, "__init__.py"):
      found = tree.ending(ending) if ending[1:] else []
      # A single common word, such as `layers`, matches only at the library's root.
      if len(found) == 1 and (rest[1:] or found[0].parent == tree.root):
        return self._name(found[0], found[0].parents[len(ending) - 1])
    renamed = tree.root.joinpath(*rest[1:-1], f"{rest[-1]}.py")
    if renamed in self._modules and self._modules[renamed].defines_ops:
      return self._name(renamed, tree.root.parent)
    return None

  def _name(self, path: pathlib.Path, root: pathlib.Path) -> str:
    workspace = self._tree.workspace
    if workspace and not root.is_relative_to(workspace):
      root = workspace
    parts = path.with_suffix("").relative_to(root).parts
    if not parts[0].isidentifier():
      root, parts = root / parts[0], parts[1:]
    self.roots.add(root)
    return ".".join(parts).removesuffix(".__init__")

  def _moved(self, name: Name) -> Name:
    if not name.dotted.startswith("tensorflow."):
      return name
    new = tensorflow_names.moved(name.dotted) or self._own(name.dotted)
    if not new:
      package = name.package and self._own(name.package)
      return name._replace(package=package or name.package)
    if not name.package:
      return name._replace(name=new)
    package, _, last = new.rpartition(".")
    alias = name.alias or name.name
    return Name(package, last, None if alias == last else alias)

  def fix_moved(self, module: Module) -> None:
    """Fixes the imports of what is no longer in TensorFlow."""
    source = module.source
    for each in module.imports:
      new = list(map(self._moved, each.names))
      changed = [x for x in zip(each.names, new, strict=True) if x[0] != x[1]]
      for old in set(each.names).intersection(new):
        parts = old.dotted.split(".")
        if trees.path_below_old_parent(parts) and parts[1] != "user_ops":
          source.report_unfixed(
            each.start, tensorflow_names.removal_advice(old.dotted)
          )
      if not changed:
        continue
      advice = f"{changed[0][0].dotted} is now {changed[0][1].dotted}."
      if (
        len({x.package for x in new}) == 1
        and new[0].package
        and [x[1:] for x in new] == [x[1:] for x in each.names]
      ):
        start = module.code.index(each.names[0].package, each.start + 4)
        end = start + len(each.names[0].package)
        source.replace(start, end, new[0].package, advice)
      else:
        indent = module.indent(each.start)
        joint = "; " if indent is None else f"\n{indent}"
        source.replace(each.start, each.end, joint.join(map(str, new)), advice)
      for old, now in changed:
        if not (old.package or old.alias):
          for found in re.finditer(rf"{re.escape(old.name)}\b", module.code):
            source.replace(*found.span(), now.name)

  def _is_sibling(self, module: Module, each: Import) -> bool:
    if len(each.names) != 1 and not (each.names and each.names[0].package):
      return False
    name = each.names[0].package or each.names[0].name
    if (
      not name.isidentifier() or name == module.path.stem or name in _INSTALLED
    ):
      return False
    sibling = self._modules.get(module.path.with_name(f"{name}.py"))
    return bool(sibling and (sibling.defines_ops or module.defines_ops))

  def fix_implicit(self, module: Module) -> None:
    """Fixes Python 2's implicit relative imports of a wrapper, or in a wrapper.

    Both the relative and the absolute form stay, as the folder may be on `sys.path`
    too.
    """
    if (
      module.path.with_name("__init__.py") not in self._modules
      or "__package__" in module.code
      or "absolute_import" in module.bound
    ):
      return
    for each in module.imports:
      indent = module.indent(each.start)
      if (
        indent is None
        or not self._is_sibling(module, each)
        or module.statement_end(each.start, "\n") != each.end
      ):
        continue
      old = module.source.text[each.start : each.end]
      new = re.sub(r"^from\s+", "from .", old)
      if new == old:
        new = f"from . {old}"
      inner = indent + module.indent_unit
      module.source.replace(
        each.start,
        each.start,
        f"if __package__:\n{inner}{new}\n{indent}else:\n{inner}",
        "Python 3 does not look for this module in the same package.",
      )


def imported_stems(module: Module) -> set[str]:
  """Returns each word of each name that a file imports."""
  return {
    word
    for each in module.imports
    for name in each.names
    for word in name.dotted.split(".")
  }
