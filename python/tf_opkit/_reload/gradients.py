"""Gradients that can be registered again."""

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._load import registry
from tf_opkit._reload import (
  holders,
  private_api,
  saving,
  traces,
  tracking,
  versions,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def register_gradient(op_name: str) -> Callable[[_Function], _Function]:
  """See `tf_opkit.register_gradient`."""
  if not isinstance(op_name, str):
    raise TypeError('Give the op\'s name: @tf_opkit.register_gradient("MyOp").')
  if not registry.op_exists(name := versions.present_name(op_name)):
    raise LookupError(
      f"There is no op {op_name!r}. Load it first, and spell it as REGISTER_OP "
      "does."
    )

  def register(function: _Function) -> _Function:
    graphs: weakref.WeakSet[Any] = weakref.WeakSet()

    @functools.wraps(function)
    def gradient(op: Any, *gradients: Any) -> Any:
      if not tf.executing_eagerly():
        graphs.add(tf.compat.v1.get_default_graph())
        if isinstance(
          op, tf.Operation
        ):  # A function caches its backward function.
          graphs.add(op.graph)
      return function(op, *gradients)

    vars(gradient)["_graphs"] = graphs
    try:
      last = _tensorflow.gradient_function(name)
    except LookupError:
      last = gradient
    private_api.set_gradient_function(name, gradient)
    if last is not gradient:
      expire_users(last, name, op_name)
    return function

  return register


def expire_users(gradient: Any, name: str, op: str) -> None:
  """Expires the traces that hold a gradient which has been replaced.

  Args:
    gradient: The replaced gradient.
    name: The op's name in TensorFlow.
    op: Its name in the sources.
  """

  def expire(graphs: Iterable[Any]) -> None:
    for graph in list(graphs):
      if graph.building_function:
        traces.expire(graph, f"the gradient of {op} was replaced")
        saving.guard()

  def expire_older(objects: list[Any]) -> None:
    older = [x for x in objects if not tracking.is_listed(x)]
    expire(holders.Holders({name: op}, older).graphs())

  # Only a gradient from `register_gradient` knows which graphs hold it.
  graphs = getattr(gradient, "_graphs", None)
  if not versions.of(op) and (graphs is None or graphs):
    tracking.include_older_graphs()
    saving.guard()
    if graphs is None:
      tracking.record(name, expire_older)
  expire(holders.Holders({name: op}).graphs() if graphs is None else graphs)


def inherit(old: str, new: str) -> None:
  """Gives a new version of an op the last version's gradient, unless it has its own."""
  for source in (new, old):
    try:
      gradient = _tensorflow.gradient_function(source)
    except LookupError:
      continue
    private_api.set_gradient_function(new, gradient)
    return
