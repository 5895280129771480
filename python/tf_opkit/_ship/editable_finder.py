"""Builds the op libraries of an editable install when they are imported.

TF OpKit installs a copy of this file, which runs whenever Python starts.
"""

import importlib.machinery
import sys
import types


class Finder:
  """Finds and loads one project's modules of ops."""

  def __init__(self, root: str, modules: list[str]) -> None:
    self._root, self._modules = root, modules
    sys.meta_path.insert(0, self)

  def find_spec(
    self, name: str, path: object, target: object = None
  ) -> importlib.machinery.ModuleSpec | None:
    """Claims the project's modules, and no other."""
    package, _, last = name.rpartition(".")
    hosts = "jax", "keras", "onnxruntime", "torch"
    is_host = package in self._modules and last in hosts
    if name not in self._modules and not is_host:
      return None
    return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

  def create_module(self, spec: object) -> None:
    """Asks for a plain module."""

  def exec_module(self, module: types.ModuleType) -> None:
    """Fills a module with its ops."""
    from tf_opkit._ship import editable

    if module.__name__ in self._modules:
      editable.fill(module, self._root)
    else:
      editable.fill_for_host(module, self._root)
