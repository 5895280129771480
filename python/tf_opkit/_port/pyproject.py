"""Writes the pyproject.toml of a library that only scripts have built."""

import itertools
import json
import keyword
import os
import pathlib
import re
from collections.abc import Iterable

from tf_opkit._port import tree as trees
from tf_opkit._port.python import imports, loading, tests
from tf_opkit._port.python.module import Module
from tf_opkit._port.scripts import libraries as scripted
from tf_opkit._port.source import Source
from tf_opkit._toolchain import options

_HEAD = """\
[build-system]
requires = ["hatchling", "tf-opkit"]
build-backend = "hatchling.build"

[project]
name = {name}
version = "0.1.0"

[tool.hatch.build.targets.wheel]
{selection}
[tool.hatch.build.hooks.opkit]
tensorflow = [{version}]  # One binary for each listed version, from 2.16 to 2.22.
"""
_NOT_SHIPPED = ["*.c", "*.cc", "*.cpp", "*.cu", "*.h", "*.o", "*.sh", "*.so"]
_KEYS = (
  "srcs",
  "gpu_srcs",
  "include_dirs",
  "defines",
  "copts",
  "linkopts",
  "nvcc_opts",
)


def _quoted(text: str) -> str:
  """Returns a TOML string. TOML is UTF-8, so a byte of another encoding becomes "?"."""
  text = text.encode(errors="replace").decode()
  return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _array(key: str, values: Iterable[str]) -> str:
  items = list(map(_quoted, values))
  line = f"{key} = [{', '.join(items)}]\n"
  if len(line) > 88:
    return f"{key} = [\n" + "".join(f"  {x},\n" for x in items) + "]\n"
  return line


def _identifier(text: str) -> str:
  return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "ops"


def _top(
  module: Module, tree: trees.Tree, imported: set[tuple[str, str]]
) -> pathlib.Path:
  """Returns the outermost package of a module, or else the module's own file."""
  top = module.path
  while top != tree.root and (
    top.with_name("__init__.py") in tree.sources
    or (top.parent.name, top.stem) in imported
  ):
    top = top.parent
  return top


def _selection(tree: trees.Tree, modules: imports.Modules, name: str) -> str:
  """Returns the settings that put the wrappers in the wheel, under their old names."""
  imported = {
    pair
    for module in modules.values()
    for each in module.imports
    for x in each.names
    for pair in itertools.pairwise(x.dotted.split("."))
  }
  tops = set()
  wrappers = [
    x for x in modules.values() if x.defines_ops and not tests.is_test(x, set())
  ]
  for module in wrappers:
    top = _top(module, tree, imported)
    if top not in tops and top == module.path:
      siblings = (
        top.with_name(f"{x}.py") for x in imports.imported_stems(module) if x
      )
      wrappers += [modules[x] for x in siblings if x in modules]
    tops.add(top)

  def relative(path: pathlib.Path) -> str:
    return os.path.relpath(path, tree.root)

  if tree.root in tops or not tops:
    # Unlike `sources`, this leaves the libraries' modules where they are.
    package = tree.root.name if tree.root.name.isidentifier() else name
    files = [
      f"{_quoted(x)} = {_quoted(f'{package}/{x}')}\n"
      for x in map(relative, modules)
    ]
    table = ["\n[tool.hatch.build.targets.wheel.force-include]\n", *files]
    return "".join(["bypass-selection = true\n", *(table if tops else [])])
  folders = {relative(x.parent) for x in tops} - {"."}
  return (
    _array("only-include", sorted(map(relative, tops)))
    + (_array("sources", sorted(folders)) if folders else "")
    + _array("exclude", _NOT_SHIPPED)
  )


def port(tree: trees.Tree, modules: imports.Modules, version: str) -> None:
  """Adds pyproject.toml to the tree, and makes the wrappers load what it builds."""
  if not (libraries := scripted.find(tree)):
    return
  path = tree.root / "pyproject.toml"
  if os.path.lexists(path) or path.with_name("setup.py") in tree.sources:
    for library in libraries.values():
      library.script.report_unfixed(
        library.offset,
        "The project has packaging of its own. Make that packaging build this "
        "library, for example with `opkit build`.",
      )
    return
  project = _identifier(tree.root.name)
  has_wrappers = any("load_op_library" in x.code for x in modules.values())
  names: dict[pathlib.Path, str] = {}
  by_file: dict[str, dict[pathlib.Path, str]] = {}
  taken = {x.stem for x in modules}
  for output in libraries:
    name = _identifier(output.stem)
    if has_wrappers or not name.isidentifier() or keyword.iskeyword(name):
      name = f"_{project}_{name}"
    while name in taken:
      name += "_ops"
    taken.add(name)
    names[output] = by_file.setdefault(output.name, {})[output] = name
  for module in modules.values():
    loading.fix(module, by_file)
  text = _HEAD.format(
    name=_quoted(project),
    selection=_selection(tree, modules, project),
    version=_quoted(version),
  )
  for output, library in libraries.items():
    text += f"\n[tool.hatch.build.hooks.opkit.libraries.{names[output]}]\n"
    settings = library.settings
    if "srcs" not in settings:
      settings["srcs"] = settings.pop("gpu_srcs")
    for key in filter(settings.__contains__, _KEYS):
      values = settings[key]
      if key in options.PATHS:
        values = [os.path.relpath(x, tree.root) for x in values]
      text += _array(key, values)
    advice = (
      f"pyproject.toml now builds {output.name}, as the module {names[output]}."
    )
    library.script.report_fixed(library.offset, advice)
    for advice in scripted.differences(library, tree):
      library.script.report_unfixed(library.offset, advice)
  tree.sources[path] = Source(path, None)
  tree.sources[path].replace(0, 0, text)
