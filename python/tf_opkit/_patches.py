"""Every patch that this package makes to TensorFlow's and Keras's Python code.

Nothing is patched until a feature calls `wrap`. docs/live.md says which feature
needs each patch, and a test holds that table to `Target`.
"""

import enum
import functools
import importlib
import threading
from collections.abc import Callable
from typing import Any

_PYTHON = "tensorflow.python"
_SESSION = f"{_PYTHON}.client.session"
_FUNCTION = f"{_PYTHON}.eager.polymorphic_function.atomic_function"
_CACHE = "tensorflow.core.function.polymorphism.function_cache"
_DATASET = f"{_PYTHON}.data.ops.dataset_ops"
_ITERATOR = f"{_PYTHON}.data.ops.iterator_ops"
_MULTI_DEVICE = f"{_PYTHON}.data.ops.multi_device_iterator_ops"
_MIRRORED = f"{_PYTHON}.distribute.mirrored_strategy"
_BACKEND = "keras.src.backend.tensorflow"


class Target(enum.Enum):
  """A function, method or property, as its module and its name there."""

  CREATE_OP = f"{_PYTHON}.framework.ops", "Graph._create_op_helper"
  NEW_FUNCTION = _FUNCTION, "AtomicFunction.__new__"
  CALL_FUNCTION = _FUNCTION, "AtomicFunction.call_flat"
  LOOK_UP_TRACE = _CACHE, "FunctionCache.lookup"
  NEW_SESSION = _SESSION, "BaseSession.__new__"
  INIT_SESSION = _SESSION, "BaseSession.__init__"
  RUN_SESSION = _SESSION, "BaseSession._extend_graph"
  NEW_DATASET = _DATASET, "DatasetV2.__new__"
  DATASET_HANDLE = _DATASET, "DatasetV2._variant_tensor"
  INIT_ITERATOR = _ITERATOR, "OwnedIterator.__init__"
  NEXT_ELEMENT = _ITERATOR, "OwnedIterator._next_internal"
  NEXT_OPTIONAL = _ITERATOR, "OwnedIterator.get_next_as_optional"
  INIT_MULTI_DEVICE = _MULTI_DEVICE, "OwnedMultiDeviceIterator.__init__"
  VERIFY_SAVED_OPS = f"{_PYTHON}.saved_model.save", "_verify_ops"
  EXECUTE = f"{_PYTHON}.pywrap_tfe", "TFE_Py_Execute"
  EXECUTE_FAST = f"{_PYTHON}.pywrap_tfe", "TFE_Py_FastPathExecute"
  OPS_AS_FUNCTIONS = (
    f"{_PYTHON}.pywrap_tfe",
    "TFE_ContextOptionsSetRunEagerOpAsFunction",
  )
  CROSS_DEVICE_OPS = _MIRRORED, "MirroredExtended._get_cross_device_ops"
  KERAS_AUTO_XLA = "keras.src.models.model", "Model._resolve_auto_jit_compile"
  KERAS_RNN_HAS_GPU = f"{_BACKEND}.rnn", "_is_gpu_available"
  KERAS_NN_CPU_ONLY = f"{_BACKEND}.nn", "_cpu_only"
  KERAS_OPS_CPU_ONLY = f"{_BACKEND}.ops.nn", "_cpu_only"


# For each patched target, the original and then each hook, bound to the one before.
_chains: dict[Target, list[Callable[..., Any]]] = {}
_lock = threading.Lock()


def wrap(target: Target, hook: Callable[..., Any]) -> None:
  """Makes each call of `target` run `hook(proceed, *its_arguments)` instead.

  `proceed` runs the hooks that were added earlier, and then the original. The
  attribute itself is replaced only once, however many hooks it has.

  Raises:
    ImportError, AttributeError: This version of the framework lacks the target.
  """
  module, path = target.value
  *classes, name = path.split(".")
  owner = functools.reduce(getattr, classes, importlib.import_module(module))
  with _lock:
    if target not in _chains:
      _chains[target] = _replace(owner, name)
    chain = _chains[target]
    chain.append(functools.partial(hook, chain[-1]))


def _replace(owner: Any, name: str) -> list[Callable[..., Any]]:
  """Makes an attribute call the last function of the list that this returns."""
  original: Any = getattr(owner, name)
  is_property = isinstance(original, property)
  chain = [original.fget if is_property else original]

  @functools.wraps(chain[0])
  def patched(*arguments: Any, **keywords: Any) -> Any:
    return chain[-1](*arguments, **keywords)

  setattr(owner, name, original.getter(patched) if is_property else patched)
  return chain
