"""Holds the package's imports to the floors of docs/contributing.md."""

import ast
import graphlib
import os
import pathlib
import re
import sys

from absl.testing import absltest

ROOT = pathlib.Path(os.path.abspath(__file__)).parents[2]
PACKAGE = ROOT / "python/tf_opkit"
PAGE = (ROOT / "docs/contributing.md").read_text()
TABLE = re.search(r"(?s)## The package.*?\|---.*?\n(.*?)\n\n", PAGE)[1]
# From the lowest up.
FLOORS = {
  name: height
  for height, row in enumerate(reversed(TABLE.splitlines()))
  for name in re.findall(r"`(\w+)(?:/|\.py)`", row.split("|")[1])
}
# Copied into users' packages, and never imported by ours.
RESOURCES = {
  "_ship.editable_finder",
  "_runtime.wheel.fallback",
  "_runtime.wheel.wheel_tensorflow",
}
# What must start without TensorFlow, and so imports in functions.
ENTRY_POINTS = {
  "__init__",
  "__main__",
  "_check.fuzz.parent.__main__",
  "_cli.bench",
  "_cli.inspection",
  "_cli.main",
  "_cli.project",
  "_debug.child",
  "_inspect.diff",
  "_ops",
  "_ship.editable",
  "_wheel_entry",
}
# These put off what a quick load does not need.
ON_THE_QUICK_PATH = {
  "_binary.record",
  "_build.builder",
  "_load.adapters",
  "_load.debugging",
  "_load.loader",
  "_load.tensorflow",
  "_opdef.contents",
}
MODULES = {
  ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(
    path.read_text()
  )
  for path in PACKAGE.rglob("*.py")
}

for module, tree in MODULES.items():  # Makes relative imports absolute.
  for node in ast.walk(tree):
    if isinstance(node, ast.ImportFrom) and node.level:
      start = f"tf_opkit.{module}".rsplit(".", node.level)[0]
      node.module = ".".join(filter(None, [start, node.module]))


def imported_by(node):
  """Yields the full name of everything that is imported under a node."""
  for child in ast.walk(node):
    if isinstance(child, ast.Import):
      yield from (alias.name for alias in child.names)
    elif isinstance(child, ast.ImportFrom):
      yield from (f"{child.module}.{alias.name}" for alias in child.names)


def ours(node):
  """Returns the modules of the package that are imported under a node."""
  found = set()
  for name in imported_by(node):
    top, *parts = name.split(".")
    if top == "tf_opkit":
      guesses = [parts, [*parts, "__init__"], parts[:-1], ["__init__"]]
      found.add(next(x for x in map(".".join, guesses) if x in MODULES))
  return found


GRAPH = {
  name: ours(tree) for name, tree in MODULES.items() if name not in RESOURCES
}


def room(module):
  return module.partition(".")[0]


class LayoutTest(absltest.TestCase):
  def test_the_docs_list_every_room(self):
    self.assertCountEqual(FLOORS, set(map(room, MODULES)))

  def test_each_room_imports_only_from_below(self):
    upward = [
      f"{name} imports {other}"
      for name, others in GRAPH.items()
      for other in others
      if room(name) != room(other) and FLOORS[room(other)] >= FLOORS[room(name)]
    ]
    self.assertEmpty(upward)

  def test_no_import_runs_in_a_circle(self):
    order = graphlib.TopologicalSorter(GRAPH).static_order()
    self.assertContainsSubset(GRAPH, list(order))

  def test_few_modules_import_inside_functions(self):
    found = {
      name
      for name in GRAPH
      for node in ast.walk(MODULES[name])
      if isinstance(node, ast.FunctionDef) and ours(node)
    }
    self.assertEqual(found, ENTRY_POINTS | ON_THE_QUICK_PATH)

  def test_what_wheels_copy_imports_nothing_else_of_ours(self):
    for name in (x for x in GRAPH if room(x) == "_runtime"):
      self.assertNotIn("from tf_opkit", ast.unparse(MODULES[name]), name)

  def test_what_build_actions_run_needs_only_the_standard_library(self):
    names = [x for x in GRAPH if room(x) == "_drivers"]
    for name in names:
      names += GRAPH[name] - set(names)
    needed = {room(x) for name in names for x in imported_by(MODULES[name])}
    self.assertEqual(
      needed - sys.stdlib_module_names, {"packaging", "tf_opkit"}
    )


if __name__ == "__main__":
  absltest.main()
