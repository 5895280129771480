"""Fixes the inputs and outputs that `.NoGradient()` names, for finite differences."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._load import tensorflow
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.portable import gradients

_Function = Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]


def _declares_any(node_def: Any) -> bool:
  op = tensorflow_xla.served(node_def.op)
  return bool(op and op.no_gradient)


def _has_constants(function: _Function, inputs: Sequence[tf.Tensor]) -> bool:
  graph = tf.function(function).get_concrete_function(list(inputs)).graph
  return any(map(_declares_any, _tensorflow.nodes_of(graph.as_graph_def())))


def _uses(graph: tf.Graph) -> Iterator[tuple[tf.Operation, int]]:
  """Yields each node that reads a constant, with the index of that input."""
  outputs = set[str]()
  for node in graph.get_operations():
    inputs = list[int]()
    if op := tensorflow_xla.served(node.type):
      values = tensorflow_xla.attr_values(op, node.node_def)
      places = gradients.grouped(
        op.signature.inputs, values, range(len(node.inputs))
      )
      made = gradients.grouped(op.signature.outputs, values, node.outputs)
      for name in op.no_gradient:
        inputs += places.get(name, ())
        outputs.update(y.name for y in made.get(name, ()))
    for index, x in enumerate(node.inputs):
      # A gradient's op gets the constants that it saved in this way.
      is_stopped = op and x.op.type == "StopGradient"
      if index in inputs or x.name in outputs or is_stopped:
        yield node, index


def _traced(function: _Function, inputs: Sequence[tf.Tensor]) -> Any:
  """Returns a concrete function, into which those that it calls are inlined."""
  before = tf.config.functions_run_eagerly()
  tf.config.run_functions_eagerly(True)
  try:
    return tf.function(function).get_concrete_function(list(inputs))
  finally:
    tf.config.run_functions_eagerly(before)


def held(function: _Function, inputs: Sequence[tf.Tensor]) -> _Function:
  """Returns `function`, with each constant fixed to the value that `inputs` give it.

  Raises:
    LookupError: A constant is inside control flow or a concrete function.
  """

  def with_uses(given: Sequence[tf.Tensor]) -> tuple[list[tf.Tensor], Any]:
    outputs = list(map(tf.identity, function(given)))
    return outputs, list(_uses(tf.compat.v1.get_default_graph()))

  def constants(given: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    return [node.inputs[index] for node, index in with_uses(given)[1]]

  def with_values(given: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    outputs, uses = with_uses(given)
    for (node, index), value in zip(uses, values, strict=True):
      _tensorflow.set_input(node, index, tf.constant(value))
    return outputs

  if not (tensorflow.files and _has_constants(function, inputs)):
    return function
  traced = _traced(constants, inputs)
  for body in traced.graph.as_graph_def().library.function:
    for node_def in filter(_declares_any, body.node_def):
      raise LookupError(
        f"{node_def.op} has a .NoGradient(), and is called inside control flow "
        "or a concrete function"
      )
  values = [x.numpy() for x in traced(list(inputs))]
  found: _Function = _traced(with_values, inputs)
  return found
