"""Keeps datasets and iterators from giving what a reloaded op computed before.

A new iterator instantiates its dataset's functions again, so most datasets stay valid.
These expire: an iterator or a cache, as it may hold old results; a dataset with an
expired function; and a dataset that a tf.function returned, whose contents are unknown.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import tensorflow as tf
from tensorflow.python.data.ops import (
  cache_op,
  dataset_ops,
  iterator_ops,
  multi_device_iterator_ops,
)

from tf_opkit import _patches
from tf_opkit._patches import Target
from tf_opkit._reload import traces

_Dataset = dataset_ops.DatasetV2
_MultiDeviceIterator = multi_device_iterator_ops.OwnedMultiDeviceIterator

# The attributes that any use of each class reads. The first is the object's handle.
KINDS = {
  _Dataset: ["_variant_tensor"],
  iterator_ops.OwnedIterator: ["_iterator_resource"],
  _MultiDeviceIterator: [
    "_multi_device_iterator_resource",
    "_device_iterators",
  ],
}


def _on_init_iterator(
  handle: str,
  init: Any,
  iterator: Any,
  dataset: Any = None,
  *others: Any,
  **keywords: Any,
) -> None:
  """Stores an iterator's dataset on its handle, which may outlive the iterator."""
  init(iterator, dataset, *others, **keywords)
  if dataset is not None and tf.executing_eagerly():
    getattr(iterator, handle)._opkit_dataset = dataset


def _on_dataset_handle(
  get: Callable[[Any], tf.Tensor], dataset: Any
) -> tf.Tensor:
  """Stores, on a function's graph, the datasets whose handles it captures."""
  handle = get(dataset)
  if tf.inside_function() and not tf.is_symbolic_tensor(handle):
    graph = tf.compat.v1.get_default_graph()
    graph._opkit_datasets = [*getattr(graph, "_opkit_datasets", ()), dataset]
  return handle


def track_uses() -> None:
  """From now on, records which datasets each iterator and function uses."""
  _patches.wrap(Target.DATASET_HANDLE, _on_dataset_handle)
  for target, kind in [
    (Target.INIT_ITERATOR, iterator_ops.OwnedIterator),
    (Target.INIT_MULTI_DEVICE, _MultiDeviceIterator),
  ]:
    _patches.wrap(target, functools.partial(_on_init_iterator, KINDS[kind][0]))


def parts(holder: Any) -> list[Any]:
  """Returns a dataset's inputs and its functions' graphs, or an iterator's dataset."""
  if not isinstance(holder, _Dataset):
    return [vars(holder).get("_dataset")]
  inputs, graphs = _inputs_and_graphs(holder)
  return [*inputs, *graphs]


def _link_older_iterator(holder: Any) -> None:
  """Does what `_on_init_iterator` does, for an iterator made before `track_uses`."""
  handle, dataset = map(vars(holder).get, ["_iterator_resource", "_dataset"])
  if not (handle is None or dataset is None or tf.is_symbolic_tensor(handle)):
    handle._opkit_dataset = getattr(handle, "_opkit_dataset", dataset)


def _is_expired(holder: Any) -> bool:
  return hasattr(type(holder), "_opkit_expired")


def _expire(holder: Any, names: Sequence[str], cause: str) -> None:
  """Makes a dataset or an iterator raise an error whenever it is used."""
  what = "dataset" if isinstance(holder, _Dataset) else "iterator"

  def fail(_: object) -> NoReturn:
    raise traces.error(
      f"This {what} was made before {cause}. Make the {what} again."
    )

  if not _is_expired(holder):
    kind: Any = type(holder)
    members = dict.fromkeys(names, property(fail))
    holder.__class__ = type(kind)(
      kind.__name__,
      (kind,),
      members | {"_opkit_expired": True, "__slots__": ()},
    )


def _inputs_and_graphs(dataset: Any) -> tuple[list[Any], list[tf.Graph]]:
  try:
    return dataset._inputs(), [x.function.graph for x in dataset._functions()]
  except (AttributeError, NotImplementedError):  # Another thread is making it.
    return [], []


def _is_opaque(dataset: Any) -> bool:
  """Whether Python has only its handle, as when a function returned it."""
  handle = vars(dataset).get("_variant_tensor_attr")
  return isinstance(dataset, dataset_ops._VariantDataset) and not (
    handle is None or tf.is_symbolic_tensor(handle)
  )


def _calls_python(graph: tf.Graph) -> bool:
  """Whether a graph calls back into Python, which may call any op."""
  return any(
    node.type in ("EagerPyFunc", "PyFunc", "PyFuncStateless")
    for each in (graph, *traces.called_by(graph))
    for node in each.get_operations()
  )


def mark(
  holders: Sequence[Any], graphs: Sequence[tf.Graph], since: int, cause: str
) -> None:
  """Propagates the graphs' marks to datasets, and on to whatever uses the datasets.

  Args:
    holders: All objects of the KINDS.
    graphs: All graphs.
    since: A time of `traces.now` from before the reload.
    cause: What the errors say has happened.
  """
  for holder in holders:
    _link_older_iterator(holder)
  datasets = [
    (x, *_inputs_and_graphs(x)) for x in holders if isinstance(x, _Dataset)
  ]
  outdated = {
    id(dataset)
    for dataset, _, functions in datasets
    if _is_opaque(dataset) or any(map(_calls_python, functions))
  }

  def has_old_results(handle: Any) -> bool:
    return id(getattr(handle, "_opkit_dataset", None)) in outdated

  def progress() -> object:
    return len(outdated), sum(map(_is_expired, holders)), traces.now()

  last = None
  while datasets and last != (last := progress()):
    for dataset, sources, functions in datasets:
      if not outdated.isdisjoint(map(id, sources)) or any(
        traces.is_outdated(graph, since) for graph in functions
      ):
        outdated.add(id(dataset))
      if (
        (isinstance(dataset, cache_op.CacheDataset) and id(dataset) in outdated)
        or _is_opaque(dataset)
        or any(map(_is_expired, sources))
        or any(map(traces.expiry, functions))
      ):
        _expire(dataset, KINDS[_Dataset], cause)
    for graph in (graph for graph in graphs if not traces.expiry(graph)):
      used = getattr(graph, "_opkit_datasets", ())
      handles = list(getattr(graph, "external_captures", ()))
      if any(map(_is_expired, used)) or any(map(has_old_results, handles)):
        traces.expire(
          graph, f"{cause}, and uses a dataset or an iterator of it"
        )
      elif not (
        outdated.isdisjoint(map(id, used)) or traces.is_outdated(graph, since)
      ):
        traces.outdate(graph)
  for kind, names in KINDS.items():
    for holder in holders:
      handle = vars(holder).get(names[0]) if isinstance(holder, kind) else None
      if has_old_results(handle) or _was_returned(holder, handle):
        _expire(holder, names, cause)


def _was_returned(holder: Any, handle: Any) -> bool:
  """Whether it is an iterator that a tf.function returned, over an unknown dataset."""
  return (
    isinstance(holder, iterator_ops.OwnedIterator)
    and not (handle is None or tf.is_symbolic_tensor(handle))
    and not (hasattr(holder, "_dataset") or hasattr(handle, "_opkit_dataset"))
  )
