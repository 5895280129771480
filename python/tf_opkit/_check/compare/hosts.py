"""Runs each portable op of a sample in the other installed frameworks."""

import importlib
import importlib.util
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import node_def_pb2

from tf_opkit._check.compare import children
from tf_opkit._check.compare.sample import Sample
from tf_opkit._check.core import comparison, derivatives
from tf_opkit._load import adapters, onnxruntime, tensorflow
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.portable import (
  gradients,
  onnx_node,
  table,
)
from tf_opkit._runtime.portable.portable_op import Op

# By module.
_TITLES = {
  "jax": "JAX",
  "torch": "PyTorch",
  "ai_edge_litert": "LiteRT",
  "onnxruntime": "ONNX Runtime",
}
_WITH_GRADIENTS = ("jax", "torch")


class _Call(NamedTuple):
  """What one node of a portable op was given."""

  op: Op
  node: Any
  inputs: Sequence[Any]

  def __call__(self, *inputs: tf.Tensor) -> Any:
    """Adds such a node to the graph that is being traced."""
    graph = tf.compat.v1.get_default_graph()
    return graph.create_op(
      self.node.op, inputs, attrs=dict(self.node.attr)
    ).outputs

  def traced(self, function: Any) -> Any:
    specs = [
      tf.TensorSpec(x.shape, x.dtype, f"x{i}")
      for i, x in enumerate(self.inputs)
    ]
    return tf.function(function, specs, autograph=False)


def calls_in(sample: Sample, with_strings: bool = False) -> Iterator[_Call]:
  """Yields the calls outside control flow whose types other frameworks have."""
  nodes: list[Any] = []

  @tf.function(autograph=False)
  def inputs_of(tensors: Sequence[tf.Tensor]) -> list[Any]:
    sample.call(tensors)
    found = tf.compat.v1.get_default_graph().get_operations()
    nodes[:] = [x for x in found if tensorflow_xla.served(x.type)]
    return [list(node.inputs) for node in nodes]

  inputs_of.get_concrete_function(sample.tensors)
  for node, inputs in zip(
    nodes, inputs_of(sample.tensors) if nodes else (), strict=True
  ):
    op, types = (
      tensorflow_xla.served(node.type),
      [x.dtype for x in (*inputs, *node.outputs)],
    )
    assert op
    is_plain = not any(x.is_quantized for x in types) and (
      with_strings or tf.string not in types
    )
    if (
      is_plain
      and op.signature.outputs
      and not (op.entry.obstacle or op.is_stateful)
    ):
      attrs = {
        k: v for k, v in node.node_def.attr.items() if k in op.signature.attrs
      }
      yield _Call(op, node_def_pb2.NodeDef(op=node.type, attr=attrs), inputs)


_children: dict[str, children.Child] = {}  # By host.


def _child(host: str) -> children.Child:
  if host not in _children or _children[host].has_ended:
    module = "tf_opkit._check.compare.host_child"
    _children[host] = children.Child(module, host, JAX_ENABLE_X64="1")
  return _children[host]


os.register_at_fork(after_in_child=_children.clear)


def _with_gradients(
  call: _Call, values: dict[str, Any], is_wanted: bool
) -> tuple[Any, list[int], Any]:
  """Returns the outputs and then some inputs' gradients, those inputs, and weights."""
  op = call.op
  outputs = list(call.traced(lambda *xs: call(*xs))(*call.inputs))
  gradient = gradients.of(op, table.ops_of(op.code)) if is_wanted else None

  def chosen(
    args: Any, names: Iterable[str], tensors: Sequence[Any]
  ) -> list[int]:
    places = gradients.grouped(args, values, range(len(tensors)))
    return [
      i
      for name in (*names, *op.no_gradient)
      for i in places.get(name, ())
      if comparison.is_inexact(tensors[i])
    ]

  if not gradient:
    return outputs, [], {}
  sources = chosen(op.signature.inputs, gradient.inputs, call.inputs)
  targets = chosen(op.signature.outputs, [*gradient.arriving], outputs)
  incoming = derivatives.weights_for([outputs[i] for i in targets])
  weights = {i: x.numpy() for i, x in zip(targets, incoming, strict=True)}
  if not (sources and weights):
    return outputs, [], {}

  def slopes(*inputs: tf.Tensor) -> Any:
    results = call(*inputs)
    return tf.gradients(
      [results[i] for i in weights],
      [inputs[i] for i in sources],
      list(map(tf.constant, weights.values())),
      unconnected_gradients="zero",
    )

  return [*outputs, *call.traced(slopes)(*call.inputs)], sources, weights


def _in_litert(call: _Call) -> list[Any] | None:
  """Returns the outputs, or None for a call that is past a limit of LiteRT."""
  litert = importlib.import_module("ai_edge_litert.interpreter")
  module = tf.Module()
  module.f = call.traced(
    lambda *xs: {f"y{i:09}": y for i, y in enumerate(call(*xs))}
  )
  converter = tf.lite.TFLiteConverter.from_concrete_functions(
    [module.f.get_concrete_function()], module
  )
  converter.allow_custom_ops = True
  options = {"library": call.op.code._name}
  delegate = litert.load_delegate(adapters.own("litert")._name, options)
  try:
    run = litert.Interpreter(
      model_content=converter.convert(), experimental_delegates=[delegate]
    ).get_signature_runner()
    found = run(**{f"x{i}": np.asarray(x) for i, x in enumerate(call.inputs)})
  except (RuntimeError, ValueError) as error:
    # LiteRT's Python cannot read an empty output whose size is set at run time.
    if "converter drops" in str(error) or "Invalid tensor size" in str(error):
      return None
    raise
  return [found[name] for name in sorted(found)]


def _in_host(
  host: str, call: _Call, values: dict[str, Any], *gradient: Any
) -> list[Any] | None:
  """Returns the outputs and any gradients, or None if the host cannot run the call."""
  op, file = call.op, tensorflow.files[call.op.code._handle]
  arrays = [
    np.asarray(x.numpy(), object if x.dtype == tf.string else None)
    for x in call.inputs
  ]
  request = file.path, file.data, op.name, values, arrays
  args = [*op.signature.inputs, *op.signature.outputs]
  has_strings = any("string" in arg.types(values) for arg in args)
  found: list[Any] | None = None
  if not file.is_portable:
    return None
  if host == "onnxruntime":
    if not onnx_node.obstacle(op, values):
      found = _child(host).ask(*request, onnxruntime.temporary(file))
  elif has_strings or op.obstacle(allows_dynamic=host != "jax"):
    return None
  elif host in _WITH_GRADIENTS:
    found = _child(host).ask(*request, *gradient)
  elif call.inputs and call.node.op == op.name:  # A reload may rename an op.
    found = _in_litert(call)
  return found


def check(sample: Sample, with_gradients: bool) -> set[str]:
  """Returns the names of the hosts in which an op gave what it does in TensorFlow."""
  hosts = list(filter(importlib.util.find_spec, _TITLES))
  ran = set()
  with tf.device("CPU:0"), sample.check("other hosts'"):
    with_strings = "onnxruntime" in hosts
    calls = (
      list(calls_in(sample, with_strings)) if hosts and tensorflow.files else []
    )
  for call in calls:
    op = call.op
    values = tensorflow_xla.attr_values(op, call.node)
    with tf.device("CPU:0"), sample.check(f"{op.name} in TensorFlow"):
      wanted, sources, weights = _with_gradients(call, values, with_gradients)
    count = len(wanted) - len(sources)
    for host in hosts:
      with sample.check(f"{op.name} in {_TITLES[host]}"):
        if (
          found := _in_host(host, call, values, sources, weights)
        ) is not None:
          expected = wanted if host in _WITH_GRADIENTS else wanted[:count]
          with tf.device("CPU:0"):
            tensors = [
              tf.constant(x, tf.string if x.dtype == object else None)
              for x in found
            ]
          sample.compare(tensors, expected, "in TensorFlow", on_cpu=True)
          ran.add(_TITLES[host])
  return ran
