"""Keeps a weak list of the objects that may come to hold a reloaded op.

These are graphs, functions, Sessions, datasets and iterators. Each is listed as it
is made, from the first load from sources on.

An op that is not from sources, such as a built-in one, may also be in objects that
are *older* than the list. A change to its kernels or its gradient is recorded, and
is applied to each older object when that object is next used.
"""

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import tensorflow as tf
from tensorflow.python.client.session import BaseSession
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import ops

from tf_opkit import _patches
from tf_opkit._patches import Target
from tf_opkit._reload import datasets, traces

_objects = weakref.WeakValueDictionary[int, Any]()
_changes: dict[Hashable, Callable[[list[Any]], None]] = {}
_includes_older = False


def is_listed(holder: Any) -> bool:
  """Whether an object has had every change so far applied to it."""
  return id(holder) in _objects


def objects() -> list[Any]:
  """Returns the listed objects that are alive."""
  if _includes_older:  # A listed object may use an older one.
    _catch_up(*_with_parts(_alive()))
  return _alive()


def record(key: Hashable, change: Callable[[list[Any]], None]) -> None:
  """Calls `change` on each older object, with its parts, when it is next used.

  Args:
    key: Equal for two changes if one call does for both.
    change: Marks the objects that it is given.
  """
  _changes[key] = change


def _alive() -> list[Any]:
  return [x for ref in _objects.valuerefs() if (x := ref()) is not None]


def _parts(holder: Any) -> Iterable[Any]:
  """Returns the graphs, functions and datasets that an object uses directly."""
  if isinstance(holder, tf.Graph):
    return traces.functions_of(holder)
  if isinstance(holder, atomic_function.AtomicFunction):
    return [getattr(holder, "_cached_graph", None)]
  if isinstance(holder, BaseSession):
    return [getattr(holder, "_graph", None)]
  return datasets.parts(holder)


def _with_parts(holders: Iterable[Any]) -> list[Any]:
  found, pending = {}, list(holders)
  while pending:
    if (holder := pending.pop()) is not None and id(holder) not in found:
      found[id(holder)] = holder
      pending += _parts(holder)
  return list(found.values())


def _catch_up(*holders: Any) -> bool:
  """Applies the recorded changes to any older objects, and lists them.

  Returns:
    Whether there were any.
  """
  older = [x for x in holders if x is not None and not is_listed(x)]
  if older:
    found = _with_parts(older)
    for change in list(_changes.values()):
      change(found)
    _objects.update({id(x): x for x in found})
  return bool(older)


def _on_new(
  new: Callable[[type], Any], kind: type, /, *_: Any, **__: Any
) -> Any:
  made = new(kind)
  _objects[id(made)] = made
  return made


def _on_init(
  init: Any, holder: Any, /, *arguments: Any, **keywords: Any
) -> None:
  _objects[id(holder)] = holder
  init(holder, *arguments, **keywords)


def _on_use(use: Any, holder: Any, /, *arguments: Any, **keywords: Any) -> Any:
  _catch_up(holder)
  return use(holder, *arguments, **keywords)


def _on_create_op(
  create: Any, graph: Any, *others: Any, **keywords: Any
) -> Any:
  if not is_listed(graph):
    if len(graph.get_operations()) > 1:  # The new op is among them.
      _catch_up(graph)
    _objects[id(graph)] = graph
  return create(graph, *others, **keywords)


@functools.cache
def _track_graphs() -> None:
  _patches.wrap(Target.CREATE_OP, _on_create_op)
  _patches.wrap(Target.NEW_FUNCTION, _on_new)


@functools.cache
def start() -> None:
  """Lists each new object, each graph that gains an op and each Session that runs."""
  _track_graphs()
  _patches.wrap(Target.NEW_SESSION, _on_new)
  _patches.wrap(Target.RUN_SESSION, _on_use)
  _patches.wrap(Target.NEW_DATASET, _on_new)
  _patches.wrap(Target.INIT_ITERATOR, _on_init)
  _patches.wrap(Target.INIT_MULTI_DEVICE, _on_init)
  datasets.track_uses()


def _on_call(call: Any, function: Any, *arguments: Any) -> Any:
  _catch_up(function, function._cached_graph)
  return call(function, *arguments)


def _on_look_up(look_up: Any, *arguments: Any, **keywords: Any) -> Any:
  while True:  # An older trace may turn out to have expired.
    found = look_up(*arguments, **keywords)
    if not _catch_up(getattr(found, "inference_fn", None)):
      return found


def _on_init_session(
  init: Any, session: Any, *others: Any, **keywords: Any
) -> None:
  init(session, *others, **keywords)
  if _catch_up(session.graph):
    traces.require_current(session.graph)


def _on_dataset_handle(get: Any, dataset: Any) -> Any:
  # If the dataset expires, its class changes to one whose property raises.
  return dataset._variant_tensor if _catch_up(dataset) else get(dataset)


@functools.cache
def _watch_older_graphs() -> None:
  global _includes_older
  _track_graphs()
  traces.enforce_marks()  # The hooks below must run before its hooks.
  _patches.wrap(Target.CALL_FUNCTION, _on_call)
  _patches.wrap(Target.LOOK_UP_TRACE, _on_look_up)
  _patches.wrap(Target.INIT_SESSION, _on_init_session)
  _includes_older = True


def include_older_graphs() -> None:
  """From now on, lists each older graph and function when it is used."""
  _watch_older_graphs()
  # The graphs that this thread is building may gain ops after the change.
  if not tf.executing_eagerly():
    _catch_up(tf.compat.v1.get_default_graph(), *ops._default_graph_stack.stack)


@functools.cache
def include_older_datasets() -> None:
  """From now on, lists each older dataset and iterator when it is used."""
  start()
  _patches.wrap(Target.DATASET_HANDLE, _on_dataset_handle)
  _patches.wrap(Target.NEXT_ELEMENT, _on_use)
  _patches.wrap(Target.NEXT_OPTIONAL, _on_use)
