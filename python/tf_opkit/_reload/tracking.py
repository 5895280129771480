"""Keeps a weak list of the objects that may come to hold a reloaded op."""

import functools
import gc
import itertools
import weakref
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.client.session import BaseSession
from tensorflow.python.eager.polymorphic_function import atomic_function

from tf_opkit._reload import datasets

_KINDS = tf.Graph, BaseSession, atomic_function.AtomicFunction, *datasets.KINDS
_objects = weakref.WeakValueDictionary[int, Any]()


def _new(kind: type, /, *_: Any, **__: Any) -> Any:
  made: Any = object.__new__(kind)
  _objects[id(made)] = made
  return made


def _add_at_each(kind: type, name: str) -> None:
  @functools.wraps(method := getattr(kind, name))
  def adding(self: Any, *arguments: Any, **options: Any) -> Any:
    if id(self) not in _objects:
      _objects[id(self)] = self
    return method(self, *arguments, **options)

  setattr(kind, name, adding)


@functools.cache
def start() -> None:
  """Lists each new object, each graph that gains an op and each Session that runs."""
  datasets.track_uses()
  _add_at_each(tf.Graph, "_create_op_helper")
  _add_at_each(BaseSession, "_extend_graph")
  for kind in _KINDS[1:]:
    kind.__new__ = staticmethod(_new)


def _with_subclasses(kind: type) -> Iterator[type]:
  yield kind
  subclasses: list[type] = type.__subclasses__(kind)
  for subclass in subclasses:
    yield from _with_subclasses(subclass)


@functools.cache
def add_older() -> None:
  """Searches the heap once, for the holders of an op that was there before `start`."""
  start()
  gc.unfreeze()  # The search would miss what is frozen.
  kinds = {x for kind in _KINDS for x in _with_subclasses(kind)}
  # A thread that is filling a tuple fails if it finds another reference to it. So
  # no bytecode, which would let other threads in, may run while all objects are held.
  is_wanted = set(
    map(id, kinds)
  ).__contains__  # A metaclass may hash in Python.
  later = itertools.starmap(gc.get_objects, [()])
  every, again = itertools.tee(itertools.chain.from_iterable(later))
  wanted = map(is_wanted, map(id, map(type, again)))
  was_enabled = gc.isenabled()
  gc.disable()  # A collection may run finalizers.
  try:
    found = list(itertools.compress(every, wanted))
  finally:
    if was_enabled:
      gc.enable()
  _objects.update({id(x): x for x in found})


def objects() -> list[Any]:
  """Returns the graphs, Sessions, functions, datasets and iterators that are alive."""
  return [x for ref in _objects.valuerefs() if (x := ref()) is not None]
