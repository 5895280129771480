"""The parts of TensorFlow's private API that several features use.

A part that only one feature uses is in that feature's own directory.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import (
  config,
  kernels,
  op_callbacks,
  op_def_registry,
  ops,
)
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops.parallel_for import pfor
from tensorflow.python.saved_model import save_context

from tf_opkit import _patches


def has_kernel(op: str, device: str) -> bool:
  """Whether an op has a kernel of its own for a type of device."""
  found = kernels.get_registered_kernels_for_op(op).kernel
  return any(kernel.device_type == device for kernel in found)


def has_xla_kernel(op: str) -> bool:
  """Whether XLA can compile an op for the CPU."""
  return has_kernel(op, "XLA_CPU_JIT")


def needs_determinism() -> bool:
  """Whether op determinism is enabled."""
  return bool(config.is_op_determinism_enabled())


def must_compile(function: Any) -> bool:
  """Whether an AtomicFunction has `jit_compile=True`."""
  attr = function.cached_definition.attr.get("_XlaMustCompile")
  return bool(attr and attr.b)


def set_input(node: tf.Operation, index: int, tensor: tf.Tensor) -> None:
  """Replaces one input of a graph's node."""
  node._update_input(index, tensor)


def tracing_for_xla() -> bool:
  """Whether XLA will compile the ops that are made now."""
  return not tf.executing_eagerly() and bool(
    control_flow_util.GraphOrParentsInXlaContext(
      tf.compat.v1.get_default_graph()
    )
  )


def is_tracing_for_elsewhere() -> bool:
  """Whether the ops that are made now are for XLA or a SavedModel."""
  return tracing_for_xla() or bool(save_context.in_save_context())


@contextlib.contextmanager
def op_callback(callback: Callable[..., None]) -> Iterator[None]:
  """Calls `callback` for each op that this thread runs or adds to a graph."""
  op_callbacks.add_op_callback(callback)
  try:
    yield
  finally:
    # A test may have reset TensorFlow's context.
    with contextlib.suppress(KeyError):
      op_callbacks.remove_op_callback(callback)


def register_vectorized(op: str, on_batch: Callable[..., tf.Tensor]) -> None:
  """Makes `tf.vectorized_map` replace an op of one output with `on_batch`.

  The inputs and the result of `on_batch` have the batch as an extra first dimension.
  """

  @pfor.RegisterPFor(op)
  def convert(batch: Any) -> Any:
    batch.stack_inputs()
    return pfor.wrap(on_batch(*(x.t for x in batch.inputs)), True)


def is_vectorized(op: str) -> bool:
  """Whether `tf.vectorized_map` has a rule for an op."""
  return op in pfor._pfor_converter_registry


def op_def(op: str) -> Any:
  """Returns the OpDef of an op, or None."""
  return op_def_registry.get(op)


def gradient_function(op: str) -> Any:
  """Returns an op's gradient, or None if it is not differentiable.

  Raises:
    LookupError: Nothing is registered for the op.
  """
  return ops._gradient_registry.lookup(op)


def nodes_of(graph: Any) -> list[Any]:
  """Returns the NodeDefs of a GraphDef, with those of its functions."""
  bodies = [graph.node, *(f.node_def for f in graph.library.function)]
  return [node for body in bodies for node in body]


@functools.cache
def keep_eager_calls_apart() -> None:
  """Keeps concurrent eager calls on a GPU from getting each other's tensors.

  TensorFlow wraps each eager op in a function, and sends the HostMemory arguments of
  all of them through one rendezvous. This makes it call the kernel directly. Call it
  before TensorFlow makes its devices.
  """
  _patches.wrap(
    _patches.Target.OPS_AS_FUNCTIONS,
    lambda set_option, options, _: set_option(options, False),
  )


@functools.cache
def before_saving(callback: Callable[[Any], None]) -> None:
  """Lets `callback` read or change each SavedModel's GraphDef before it is written."""

  def hook(verify: Callable[..., Any], graph: Any, *others: Any) -> Any:
    callback(graph)
    return verify(graph, *others)

  _patches.wrap(_patches.Target.VERIFY_SAVED_OPS, hook)
