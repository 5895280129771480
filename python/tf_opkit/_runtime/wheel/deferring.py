"""Defers a portable library's load into TensorFlow, which a process may never use."""

import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..hosts import imports

# Submodules of a library's package.
HOSTS = ("jax", "keras", "onnxruntime", "torch")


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
    imports.after("tensorflow", ensure)  # Using an op raises any error.
