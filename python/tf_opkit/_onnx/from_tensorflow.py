"""Drives tf2onnx.

tf2onnx drops or misreads attrs by their names, merges and folds stateful nodes, and
forgets a node's domain inside control flow. So while it works, a PyFunc, which takes
any tensors, stands in for each portable node.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx
from onnx import helper

from tf_opkit._onnx import graphs
from tf_opkit._onnx.signature import Array, Input
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.opdef import attrs
from tf_opkit._runtime.portable import onnx_node
from tf_opkit._runtime.portable.portable_op import Op

_STAND_IN = "PyFunc"


def to_tensor(array: Array, _: object) -> Any:
  """Returns a copy of an array."""
  return tf.convert_to_tensor(array)


def inferring(_: object) -> contextlib.AbstractContextManager[None]:
  """A `tf.function` has no training mode."""
  return contextlib.nullcontext()


def to_array(tensor: Any) -> Array:
  """Returns a tensor's values."""
  tensor = tf.convert_to_tensor(tensor)
  return np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype)


def _frozen(traced: Any, fed: list[str], fetched: list[str]) -> Any:
  """Returns a GraphDef that has no variables, and no calls but for control flow."""
  with tf.device("/cpu:0"):
    graph = tf2onnx.tf_loader.from_function(traced, fed, fetched)
    functions = graph.library.function
    if not any("_noinline" in function.attr for function in functions):
      return graph
    # What has jit_compile=True is not inlined.
    for part in (
      *functions,
      *graph.node,
      *(x for f in functions for x in f.node_def),
    ):
      for name in {"_noinline", "_XlaMustCompile"}.intersection(part.attr):
        del part.attr[name]
  with tf.Graph().as_default():
    return tf2onnx.tf_loader.tf_optimize(fed, fetched, graph)


def _is_built_in(name: str) -> bool:
  return hasattr(tf.raw_ops, name) or name.startswith(("_", "Xla"))


def _stand_in(
  nodes: Sequence[Any],
  inferred: Any,
  calls: set[str],
  originals: dict[str, tuple[Op, str]],
) -> dict[str, str]:
  """Replaces portable nodes. Returns the new name of each output in a function.

  Args:
    nodes: NodeDefs.
    inferred: A tf.Graph of those nodes, which knows their shapes.
    calls: The names of functions.
    originals: Gets the op and the attrs that each stand-in's token stands for.
  """
  renamed: dict[str, str] = {}
  for node in nodes:
    if not (op := tensorflow_xla.served(node.op)):
      if node.op in calls or _is_built_in(node.op):
        continue
      raise NotImplementedError(
        f"{node.op} is a classic op, which only TensorFlow can run. Write it with "
        "opkit/op.h. If you have, load its library with tf_opkit.load_library."
      )
    values = tensorflow_xla.attr_values(op, node)
    graphs.require_runnable(op, values)
    signature = op.signature
    for arg in *signature.inputs, *signature.outputs:
      if "bfloat16" in arg.types(values):
        raise NotImplementedError(
          f"tf2onnx would make float16 of {arg.name}, a bfloat16 tensor of {op.name}. "
          "Export the model in float32, or from JAX or PyTorch."
        )
    token = f"opkit_{len(originals)}"
    originals[token] = op, onnx_node.encode(op.signature, values)
    node.ClearField("attr")
    results = inferred.get_operation_by_name(node.name).outputs
    node.attr["_output_shapes"].list.shape.extend(
      x.shape.as_proto() for x in results
    )
    node.op, node.attr["token"].s = _STAND_IN, token.encode()
    for name, args in ("Tin", signature.inputs), ("Tout", signature.outputs):
      node.attr[name].list.SetInParent()
      node.attr[name].list.type.extend(
        attrs.type_number(x) for arg in args for x in arg.types(values)
      )
    outputs = [
      f"{node.name}:{arg.name}:{i}"
      for arg in signature.outputs
      for i in range(len(arg.types(values)))
    ]
    renamed |= {x: f"{node.name}:output:{i}" for i, x in enumerate(outputs)}
  return renamed


def _hide_ops(graph: Any) -> dict[str, tuple[Op, str]]:
  """Does `_stand_in` for a whole GraphDef, and returns its `originals`."""
  originals: dict[str, tuple[Op, str]] = {}
  calls = {function.signature.name for function in graph.library.function}
  with tf.Graph().as_default() as inferred:
    tf.import_graph_def(graph, name="")
    functions = graph.library.function
    bodies = list(map(tf2onnx.tf_loader.function_def_to_graph, functions))
  _stand_in(graph.node, inferred, calls, originals)
  for function, body in zip(functions, bodies, strict=True):
    renamed = _stand_in(function.node_def, body, calls, originals)
    for node in function.node_def:
      node.input[:] = [renamed.get(name, name) for name in node.input]
    for key, name in list(function.ret.items()):
      function.ret[key] = renamed.get(name, name)
  return originals


def _restore_ops(model: Any, originals: Mapping[str, tuple[Op, str]]) -> None:
  for node in graphs.nodes_of(model):
    if node.op_type != _STAND_IN:
      continue
    token = next(x.s.decode() for x in node.attribute if x.name == "token")
    if token in originals:
      op, text = originals[token]
      node.op_type, node.domain = op.name, onnx_node.domain(op.name)
      del node.attribute[:]
      node.attribute.append(helper.make_attribute(onnx_node.ATTR, text))


def convert(
  original: Any,
  function: Callable[..., list[Any]],
  inputs: Sequence[Input],
  arrays: Sequence[Array],
  outputs: Sequence[str],
  opset: int | None,
) -> tuple[Any, Mapping[str, Op]]:
  """See `exporting.Framework`."""
  del original, arrays
  specs = [
    tf.TensorSpec([x if isinstance(x, int) else None for x in y.shape], y.dtype)
    for y in inputs
  ]
  traced = tf.function(function).get_concrete_function(*specs)
  fed = [x.name for x in traced.inputs[: len(specs)]]
  fetched = [x.name for x in traced.outputs]
  graph = _frozen(traced, fed, fetched)
  originals = _hide_ops(graph)
  names = [*(x.name for x in inputs), *outputs]
  with tf.Graph().as_default() as imported:
    tf.import_graph_def(graph, name="")
    converted = tf2onnx.tfonnx.process_tf_graph(
      imported,
      opset=opset,
      custom_op_handlers={_STAND_IN: (lambda *_: None, [])},
      input_names=fed,
      output_names=fetched,
      tensors_to_rename=dict(zip([*fed, *fetched], names, strict=True)),
    )
    model = tf2onnx.optimizer.optimize_graph(converted).make_model("")
  _restore_ops(model, originals)
  shapes = {x.name: x.named_shape for x in inputs}
  for value in model.graph.input:
    dims = value.type.tensor_type.shape.dim
    for dim, size in zip(dims, shapes[value.name], strict=True):
      if isinstance(size, str):
        dim.dim_param = size
  return model, {op.name: op for op, _ in originals.values()}
