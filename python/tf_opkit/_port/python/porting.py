"""Decides which fixes apply to each Python file."""

import pathlib

from tf_opkit._port import tree as trees
from tf_opkit._port.python import imports, names, python2, shapes, tests
from tf_opkit._port.python.module import Module

_SWITCHES = (".disable_eager_execution", ".disable_v2_behavior")


def _fix_names(module: Module, has_v1_names: bool) -> None:
  source, old_names, gone = module.source, [], dict[str, int]()
  for use in module.uses:
    written = source.text[use.start : use.end]
    head = written.partition(".")[0]
    bound = module.bound[head]
    if (
      has_v1_names and bound == "tensorflow"
    ) and ".contrib" not in use.dotted:
      continue
    if (new := names.moved(use.dotted)) and not names.moved(bound):
      start = head if bound == "tensorflow" else module.tensorflow(use.start)
      new = start + new.removeprefix("tensorflow")
      if new.endswith(".load_library.load_op_library"):
        new = f"{start}.load_op_library"
      source.replace(use.start, use.end, new, f"{written} is now {new}.")
    elif names.is_only_v1(use.dotted):
      old_names.append((use.start, written))
    elif bound == "tensorflow" and use.dotted.startswith("tensorflow.contrib"):
      gone.setdefault(written, use.start)
  for written, offset in gone.items():
    source.report_unfixed(offset, names.removal_advice(written))
  if old_names:
    listed = list(dict.fromkeys(name for _, name in old_names))
    more = f" and {len(listed) - 3} more" if listed[3:] else ""
    source.report_unfixed(
      old_names[0][0],
      f"This file uses TensorFlow 1's {', '.join(listed[:3])}{more}. Run "
      "tf_upgrade_v2 on it.",
    )


def _report_eager_switches(module: Module) -> None:
  for use in module.uses:
    if use.dotted.endswith(_SWITCHES) and module.indent(use.start) == "":
      module.source.report_unfixed(
        use.start,
        "This turns eager mode off for whoever imports the op. Move it to the "
        "programs that need it.",
      )


def port(tree: trees.Tree, modules: imports.Modules) -> set[pathlib.Path]:
  """Returns the folders that the fixed imports start at."""
  fixer = imports.Imports(tree, modules)
  stems = {x: imports.imported_stems(x) for x in modules.values()}
  imported = {x for m, found in stems.items() for x in found - {m.path.stem}}
  wrappers = [x.path for x in modules.values() if x.defines_ops]
  wrapper_stems = {
    x.parent.name if x.stem == "__init__" else x.stem for x in wrappers
  }
  wrapper_folders = {x.parent for x in wrappers}
  for module in modules.values():
    is_test = tests.is_test(module, imported)
    is_ops_test = is_test and bool(
      module.path.parent in wrapper_folders or stems[module] & wrapper_stems
    )
    fixer.fix_moved(module)
    fixer.fix_implicit(module)
    _fix_names(module, is_ops_test and tests.fix(module))
    shapes.fix(module)
    if module.defines_ops or is_ops_test:
      python2.fix(module)
    if module.defines_ops and not is_test:
      _report_eager_switches(module)
  return fixer.roots
