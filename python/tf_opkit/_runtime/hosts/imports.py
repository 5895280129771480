"""Waits for the import of a package that a process may never use."""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any


class _Watcher:
  """Calls functions as soon as a module has been imported."""

  def __init__(self, name: str) -> None:
    self._name, self._is_looking = name, False
    self.callbacks: dict[Callable[[], None], None] = {}

  def find_spec(self, name: str, *rest: Any) -> Any:
    if name != self._name or self._is_looking:
      return None
    self._is_looking = True
    try:
      # Each wheel has its own watcher. For a module that is missing, they would ask
      # one another in every possible order.
      others = (
        x for x in sys.meta_path if type(x).__name__ != _Watcher.__name__
      )
      exists = any(
        hasattr(x, "find_spec") and x.find_spec(name, *rest) for x in others
      )
      spec: Any = importlib.util.find_spec(name) if exists else None
    finally:
      self._is_looking = False
    if spec and spec.loader:
      execute = spec.loader.exec_module

      def exec_module(module: Any) -> None:
        execute(module)
        for callback in list(self.callbacks):
          _attempt(callback)

      spec.loader.exec_module = exec_module
    return spec


def _attempt(callback: Callable[[], None]) -> None:
  with contextlib.suppress(Exception):
    callback()


@functools.cache
def _watcher(name: str) -> _Watcher:
  sys.meta_path.insert(0, watcher := _Watcher(name))
  return watcher


def after(name: str, callback: Callable[[], None]) -> None:
  """Calls `callback` once the module `name` is imported, which may be at once.

  Its errors are dropped, so whatever relies on it must call it again.
  """
  if sys.modules.get(name):
    _attempt(callback)
  else:
    _watcher(name).callbacks[callback] = None
