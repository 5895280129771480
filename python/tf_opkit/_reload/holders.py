"""Finds the graphs, Sessions, datasets and iterators that hold a reloaded op."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.client import session
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import handle_data_util

from tf_opkit import _tensorflow
from tf_opkit._reload import datasets, traces, tracking
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.portable import batches

_Shapes: TypeAlias = list[tf.TensorShape] | None


class _ScratchGraph(tf.Graph):  # type: ignore[misc]
  """Runs the current shape function on a copy of a node."""

  def _copy_input(self, tensor: tf.Tensor) -> tf.Tensor:
    value = None
    if tensor.shape.rank in (0, 1, 2):
      value = tensor_util.try_evaluate_constant(tensor)
    if value is not None:
      return tf.constant(value, tensor.dtype)
    if (
      tensor.op.type in ("ConcatV2", "Pack", "Shape") and tensor.shape.rank == 1
    ):
      # It may be a shape, known in part.
      return self._copy(tensor.op).outputs[0]
    blank = tf.compat.v1.placeholder(tensor.dtype, tensor.shape)
    handle_data_util.copy_handle_data(tensor, blank)
    return blank

  def _copy(self, node: tf.Operation) -> tf.Operation:
    attrs = {k: v for k, v in node.node_def.attr.items() if k[0] != "_"}
    inputs = list(map(self._copy_input, node.inputs))
    return self._create_op_internal(node.type, inputs, attrs=attrs)

  def shapes(self, node: tf.Operation) -> _Shapes:
    """Returns the shapes of a node's outputs, or None if shape inference fails."""
    with self.as_default(), contextlib.suppress(TypeError, ValueError):
      return [tensor.shape for tensor in self._copy(node).outputs]
    return None


def _may_be_in_a_shape(node: tf.Operation) -> bool:
  """Whether shape inference may have run a node's kernel, and kept the result."""
  if node._is_stateful:
    return False
  tensors, seen = list(node.outputs), {node}
  for tensor in tensors:
    if tensor.dtype.is_integer or tensor.dtype.is_bool:
      values = map(tensor_util.try_evaluate_constant, node.inputs)
      return all(value is not None for value in values)
    for user in tensor.consumers():
      if user not in seen and user.type not in (
        "Rank",
        "Shape",
        "ShapeN",
        "Size",
      ):
        seen.add(user)
        tensors += user.outputs
  return False


def _implies(new: _Shapes, old: _Shapes) -> bool:
  if new is None or old is None:
    return new is old
  return all(map(tf.TensorShape.is_subtype_of, new, old))


def _lost_vectorizing_rule(node: tf.Operation) -> bool:
  """Whether `tf.vectorized_map` ran a node on a whole batch, and would not now.

  The node's name scope shows this, even in a SavedModel. For an op with no vectorizing
  rule, `tf.vectorized_map` makes a while loop instead.
  """
  found = re.search(
    r"/pfor/(?!while|.*/pfor/)(Batched[_\dn]+(?=/))?", node.name
  )
  op = tensorflow_xla.served(node.type)
  return found is not None and not (
    _tensorflow.is_vectorized(node.type)
    and (found[1] or "") == (batches.text(op) if op else "")
  )


class Holders:
  """A snapshot of the objects that may hold some ops.

  Args:
    ops: The reloaded ops' names in their sources, by TensorFlow's names.
    objects: The objects to look at. By default, all that `tracking` lists.
  """

  def __init__(
    self, ops: Mapping[str, str], objects: Sequence[Any] | None = None
  ) -> None:
    self._ops = ops
    objects = tracking.objects() if objects is None else objects
    self._all = [x for x in objects if type(x) is not _ScratchGraph]
    self._graphs = [x for x in self._of(tf.Graph) if hasattr(x, "_collections")]
    self._nodes = [
      node
      for graph in self._graphs
      for node in graph.get_operations()
      if node.type in ops
    ]

  def _of(self, kinds: Any) -> list[Any]:
    return [x for x in self._all if issubclass(type(x), kinds)]

  def graphs(self) -> set[tf.Graph]:
    """Returns the graphs that contain one of the ops directly."""
    return {node.graph for node in self._nodes}

  def has_a_session(self) -> bool:
    """Whether an open Session may run one of the ops."""
    return any(
      not self.graphs().isdisjoint([x.graph, *traces.called_by(x.graph)])
      for x in self._of(session.BaseSession)
      if not getattr(x, "_closed", True)
    )

  def expired_functions(self) -> dict[str, tf.Graph]:
    """Returns the graph of each expired function, by the function's name."""
    return {
      function.name.decode(): graph
      for function in self._of(atomic_function.AtomicFunction)
      if (graph := getattr(function, "_cached_graph", None)) is not None
      and traces.expiry(graph)
    }

  def shapes(self) -> dict[tf.Operation, _Shapes]:
    """Returns the shapes that the current shape functions give the ops' nodes."""
    scratch = self._nodes and _ScratchGraph()
    return {
      node: scratch.shapes(node)
      for node in self._nodes
      if scratch and not traces.expiry(node.graph)
    }

  def mark(
    self,
    gone: Mapping[str, str],
    before: Mapping[tf.Operation, _Shapes],
  ) -> bool:
    """Marks each holder as outdated or expired, once the new build is in place.

    Args:
      gone: Why each removed or renamed op is gone, by TensorFlow's name for it.
      before: What `shapes` returned for the last build.

    Returns:
      Whether any graph contains one of the ops.
    """
    since = traces.now()
    for node, shapes in self.shapes().items():
      # A caller's set_shape may have added to what the shape function said.
      known = before.get(node, [tensor.shape for tensor in node.outputs])
      if node.type in gone:
        traces.expire(node.graph, gone[node.type])
      elif not _implies(shapes, known):
        cause = f"a reload changed the shapes of {self._ops[node.type]}"
        traces.expire(node.graph, cause)
      elif _lost_vectorizing_rule(node):
        cause = f"{self._ops[node.type]} lost its vectorizing rule"
        traces.expire(node.graph, cause)
      elif _may_be_in_a_shape(node):
        cause = f"{self._ops[node.type]} was reloaded, and it holds its result"
        traces.expire(node.graph, cause)
    for graph in self.graphs():
      traces.outdate(graph)
    cause = f"{', '.join(sorted(set(self._ops.values())))} was reloaded"
    self._expire_compiled(since, cause)
    datasets.mark(self._of(tuple(datasets.KINDS)), self._graphs, since, cause)
    return bool(self._nodes)

  def _expire_compiled(self, since: int, cause: str) -> None:
    """Expires outdated functions that use XLA, as XLA caches their code by name."""
    for function in self._of(atomic_function.AtomicFunction):
      graph = getattr(function, "_cached_graph", None)
      is_outdated = graph is not None and traces.is_outdated(graph, since)
      if is_outdated and _tensorflow.must_compile(function):
        traces.expire(graph, f"{cause}, and XLA has compiled it")


def mark_older_on_use(ops: Mapping[str, str], gone: Mapping[str, str]) -> None:
  """Applies a reload to each object that `tracking` has yet to list, when it is used.

  Args:
    ops: As for `Holders`. Only ops that are not from sources can be in such objects.
    gone: As for `Holders.mark`.
  """

  def mark(objects: Sequence[Any]) -> None:
    if (found := Holders(ops, objects)).has_a_session():
      raise traces.error(
        f"This Session was made before {', '.join(sorted(ops.values()))} was "
        "reloaded, and may hold its old results. Make the Session again."
      )
    found.mark(gone, found.shapes())  # The shape functions have not changed.

  tracking.record((frozenset(ops), frozenset(gone)), mark)
