"""Finds the graphs, Sessions, datasets and iterators that hold a reloaded op."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.client import session
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import handle_data_util

from tf_opkit import _tensorflow
from tf_opkit._reload import datasets, traces, tracking

_Shapes: TypeAlias = list[tf.TensorShape] | None


class _Scratch(tf.Graph):  # type: ignore[misc]
  """Runs the present shape function on a copy of a node."""

  def _stand_in(self, tensor: tf.Tensor) -> tf.Tensor:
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
    inputs = list(map(self._stand_in, node.inputs))
    return self._create_op_internal(node.type, inputs, attrs=attrs)

  def shapes(self, node: tf.Operation) -> _Shapes:
    """Returns those of a node's outputs, or None if the node is refused."""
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


def _lost_its_rule(node: tf.Operation) -> bool:
  """Whether `tf.vectorized_map` gave it a whole batch, and would no longer.

  That function's name scope tells, even in a SavedModel. With no rule, it loops.
  """
  is_batched = re.search("/pfor/(?!while|.*/pfor/)", node.name)
  return bool(is_batched) and not _tensorflow.is_vectorized(node.type)


class Holders:
  """What exists at one moment.

  Args:
    ops: The reloaded ops' names in their sources, by TensorFlow's names.
  """

  def __init__(self, ops: Mapping[str, str]) -> None:
    self._ops = ops
    self._all = [x for x in tracking.objects() if type(x) is not _Scratch]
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
    """Returns those that have one of the ops themselves."""
    return {node.graph for node in self._nodes}

  def has_a_session(self) -> bool:
    """Whether an open one may run one of the ops."""
    return any(
      not self.graphs().isdisjoint([x.graph, *traces.called_by(x.graph)])
      for x in self._of(session.BaseSession)
      if not getattr(x, "_closed", True)
    )

  def expired_functions(self) -> dict[str, tf.Graph]:
    """Returns their graphs, by their names."""
    return {
      function.name.decode(): graph
      for function in self._of(atomic_function.AtomicFunction)
      if (graph := getattr(function, "_cached_graph", None)) is not None
      and traces.expiry(graph)
    }

  def shapes(self) -> dict[tf.Operation, _Shapes]:
    """Returns what the present shape functions say of the ops' nodes."""
    scratch = self._nodes and _Scratch()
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
    """Deals with each, once the new build is in place. Says if any graph has an op.

    Args:
      gone: What has become of some of the ops, by TensorFlow's names.
      before: What `shapes` gave for the last build.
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
      elif _lost_its_rule(node):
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
    """XLA keeps a function's code by its name, wherever it is called from."""
    for function in self._of(atomic_function.AtomicFunction):
      graph = getattr(function, "_cached_graph", None)
      is_outdated = graph is not None and traces.is_outdated(graph, since)
      if is_outdated and _tensorflow.must_compile(function):
        traces.expire(graph, f"{cause}, and XLA has compiled it")
