"""What we need of TensorFlow's private API, apart from wrappers and reloads."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import (
  kernels,
  op_callbacks,
  op_def_registry,
  ops,
)
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops.parallel_for import pfor
from tensorflow.python.saved_model import save, save_context


def op_exists(op: str) -> bool:
  """Whether this process has an op of that name."""
  return op_def_registry.get(op) is not None


def kernel_defs(op: str) -> list[bytes]:
  """Returns the serialized KernelDefs that this process has for an op."""
  found = kernels.get_registered_kernels_for_op(op)
  return [kernel.SerializeToString() for kernel in found.kernel]


def has_kernel(op: str, device: str) -> bool:
  """Whether an op has a kernel of its own for a type of device."""
  found = kernels.get_registered_kernels_for_op(op).kernel
  return any(kernel.device_type == device for kernel in found)


def has_xla_kernel(op: str) -> bool:
  """Whether XLA can compile an op for the CPU."""
  return has_kernel(op, "XLA_CPU_JIT")


def must_compile(function: Any) -> bool:
  """Whether an AtomicFunction has `jit_compile=True`."""
  attr = function.cached_definition.attr.get("_XlaMustCompile")
  return bool(attr and attr.b)


def has_run_an_op() -> bool:
  """Whether TensorFlow has turned its XLA registrations into kernels."""
  return has_xla_kernel("Abs")


def has_devices() -> bool:
  """Whether TensorFlow has made its devices, after which none can be added."""
  return bool(context.context_safe() and context.context()._initialized)


def list_devices_again() -> None:
  """Has Python see a kind of device that has been added."""
  context.context().reinitialize_physical_devices()


def run_xla_on_cpu() -> None:
  """Places each call of a function with `jit_compile=True` on the CPU."""
  call = atomic_function.AtomicFunction.call_flat

  @functools.wraps(call)
  def call_flat(function: Any, *arguments: Any) -> Any:
    if not must_compile(function):
      return call(function, *arguments)
    with tf.device("CPU:0"):
      return call(function, *arguments)

  atomic_function.AtomicFunction.call_flat = call_flat


def turn_off_grappler() -> None:
  """Or it would log, for each function, that it finds no real GPU."""
  tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


def hide_gpu_from_keras() -> None:
  """Keeps Keras from choosing XLA, cuDNN or their layouts because there is a GPU."""
  for module, name, answer in [
    ("models.model", "Model._resolve_auto_jit_compile", False),
    ("backend.tensorflow.rnn", "_is_gpu_available", False),
    ("backend.tensorflow.nn", "_cpu_only", True),
    ("backend.tensorflow.ops.nn", "_cpu_only", True),
  ]:
    *owners, last = name.split(".")
    with contextlib.suppress(ImportError, AttributeError):  # Another Keras.
      owner = importlib.import_module(f"keras.src.{module}")
      owner = functools.reduce(getattr, owners, owner)
      setattr(owner, last, lambda *_, answer=answer: answer)


def kernel_labels(labels: dict[str, str]) -> AbstractContextManager[None]:
  """Labels the ops that the current graph gains inside the context."""
  graph = tf.compat.v1.get_default_graph()
  scope: AbstractContextManager[None] = graph._kernel_label_map(labels)
  return scope


def run_independently(op: tf.Operation) -> None:
  """Keeps `tf.function` from chaining a stateful op. It still always runs."""
  if manager := getattr(op.graph, "experimental_acd_manager", None):
    manager.run_independently(op)


def requested_device() -> str:
  """Returns what the `tf.device` blocks around the caller ask for, or ""."""
  if tf.executing_eagerly():
    return str(context.context().device_name)
  graph = tf.compat.v1.get_default_graph()
  return str(tf.no_op().device) if graph._device_function_stack else ""


def in_this_graph(tensor: tf.Tensor) -> tf.Tensor:
  """Returns what stands for a tensor in the function that is being traced."""
  graph = tf.compat.v1.get_default_graph()
  return graph.capture(tensor) if graph.building_function else tensor


def set_input(node: tf.Operation, index: int, tensor: tf.Tensor) -> None:
  """Has a node of a graph read another tensor."""
  node._update_input(index, tensor)


def placed_with(tensor: tf.Tensor) -> AbstractContextManager[None]:
  """Has the ops that a graph gains inside the context run where a tensor is."""
  graph = tf.compat.v1.get_default_graph()
  scope: AbstractContextManager[None] = (
    graph.colocate_with(in_this_graph(tensor).op)
    if tf.is_symbolic_tensor(tensor)
    else graph.device(tensor.device)
  )
  return scope


def tracing_for_xla() -> bool:
  """Whether XLA will compile the ops that are made now."""
  return not tf.executing_eagerly() and bool(
    control_flow_util.GraphOrParentsInXlaContext(
      tf.compat.v1.get_default_graph()
    )
  )


def is_tracing_for_elsewhere() -> bool:
  """Whether the ops that are made now will run where there is no Python."""
  return tracing_for_xla() or bool(save_context.in_save_context())


@contextlib.contextmanager
def op_callback(callback: Callable[..., None]) -> Iterator[None]:
  """Shows `callback` each op that this thread runs or adds to a graph."""
  op_callbacks.add_op_callback(callback)
  try:
    yield
  finally:
    # A test may have reset TensorFlow's context.
    with contextlib.suppress(KeyError):
      op_callbacks.remove_op_callback(callback)


def target_of(job: str, task: int) -> str:
  """Returns the session target of a task of the connected cluster, or "" if ours."""
  server = (
    context.context().get_server_def()
    or context.context()._collective_ops_server_def
  )
  if (job, task) == (server.job_name, server.task_index):
    return ""
  address = tf.train.ClusterSpec(server.cluster).task_address(job, task)
  return f"{server.protocol}://{address}"


def register_vectorized(op: str, on_batch: Callable[..., tf.Tensor]) -> None:
  """Has `tf.vectorized_map` replace an op of one output with `on_batch`.

  Its inputs and its result have the batch as an extra first dimension.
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
  """Returns None for an op that is not differentiable. Raises LookupError."""
  return ops._gradient_registry.lookup(op)


def set_gradient_function(op: str, function: Any) -> None:
  """Registers a gradient, in place of any other."""
  ops._gradient_registry._registry.pop(op, None)
  ops._gradient_registry.register(function, op)


def forget_op_def(op: str) -> None:
  """Has Python read an op's definition again."""
  op_def_registry._cache.pop(op, None)


def clear_kernel_cache(cause: str) -> None:
  """Has eager ops and functions choose their kernels again, and says so."""
  if has_devices():
    context.context().clear_kernel_cache()
    print(
      f"tf_opkit: {cause}, so TensorFlow makes the kernels of all ops again. Those "
      "with state start afresh, as do seeded random ops.",
      file=sys.stderr,
    )


def forget_eager_calls(op: str) -> None:
  """Removes the functions by which TensorFlow has run an op eagerly."""
  eager = context.context()
  for name in eager.list_function_names() if has_devices() else ():
    while name.startswith(f"__wrapped__{op}_") and eager.has_function(name):
      eager.remove_function(name)


def nodes_of(graph: Any) -> list[Any]:
  """Returns the NodeDefs of a GraphDef, with those of its functions."""
  bodies = [graph.node, *(f.node_def for f in graph.library.function)]
  return [node for body in bodies for node in body]


@functools.cache
def before_saving(callback: Callable[[Any], None]) -> None:
  """Has `callback` see, or change, each SavedModel's GraphDef before it is written."""
  verify = save._verify_ops

  def show(graph: Any, *others: Any) -> Any:
    callback(graph)
    return verify(graph, *others)

  save._verify_ops = show
