"""Defers a portable library's load into TensorFlow, which a process may never use."""

import contextlib
import importlib.util
import sys
import threading
from collections.abc import Callable
from typing import Any

# Submodules of a library's package.
HOSTS = ("jax", "keras", "onnxruntime", "torch")


class _AfterTensorFlow:
  """Calls a function as soon as TensorFlow has been imported."""

  def __init__(self, callback: Callable[[], None]) -> None:
    self._callback, self._is_looking = callback, False
    sys.meta_path.insert(0, self)

  def find_spec(self, name: str, *_: object) -> Any:
    if name != "tensorflow" or self._is_looking:
      return None
    self._is_looking = True
    try:
      spec: Any = importlib.util.find_spec(name)
    finally:
      self._is_looking = False
    if spec and spec.loader:
      execute = spec.loader.exec_module

      def exec_module(module: Any) -> None:
        execute(module)
        # Using an op tries again, and raises the error then.
        with contextlib.suppress(Exception):
          self._callback()

      spec.loader.exec_module = exec_module
    return spec


def fill(namespace: dict[str, Any], load: Callable[[], None]) -> None:
  """Has `load` fill a module once TensorFlow is imported, or an op is asked for.

  So `import ops` before `tf.saved_model.load` registers the ops, in either order.
  """
  lock, is_started = threading.RLock(), False

  def ensure() -> None:
    nonlocal is_started
    with lock:
      if not is_started:
        is_started = True
        try:
          load()
        except BaseException:
          is_started = False
          raise

  def get(name: str) -> Any:
    if name in HOSTS:
      return importlib.import_module(f"{namespace['__name__']}.{name}")
    if name == "__all__" or not name.startswith("_"):
      ensure()
    if name not in namespace:
      raise AttributeError(f"{namespace['__name__']} has no op {name!r}")
    return namespace[name]

  namespace["__getattr__"] = get
  if sys.modules.get("tensorflow"):
    ensure()
  else:
    _AfterTensorFlow(ensure)
