"""Lets tf2onnx's own functions, which Keras's `export` calls, write portable ops."""

from typing import Any

import tensorflow as tf

from ..portable import onnx_node
from . import imports, tensorflow_xla

_names: set[str] = set()


class _Handler:
  @classmethod
  def version_1(cls, graph: Any, node: Any, **_: Any) -> None:
    """Rewrites a node. tf2onnx only logs an error, and leaves the node as it is."""
    from onnx import helper
    from tf2onnx import constants

    op = tensorflow_xla.served(node.type)
    assert op
    node.attr.clear()
    # After an error the model must not load, though ONNX may have an op of this name.
    node.type = f"{op.name}_needs_tf_opkit_onnx_export"
    if not graph.graph_name.startswith("tf2onnx"):
      raise NotImplementedError(
        f"tf2onnx loses {op.name} inside control flow. Use tf_opkit.onnx.export."
      )
    # tf2onnx's copy of the node lacks attrs with some names.
    whole = tf.compat.v1.get_default_graph().get_operation_by_name(node.name)
    values = tensorflow_xla.attr_values(op, whole.node_def)
    node.set_attr(onnx_node.ATTR, onnx_node.encode(op.signature, values))
    node.type, node.domain = op.name, onnx_node.domain(op.name)
    opset = helper.make_opsetid(node.domain, onnx_node.OPSET)
    if opset not in (opsets := graph.extra_opset or []):
      targets = list(filter(graph.is_target, constants.POSSIBLE_TARGETS))
      graph.set_config(targets, graph.opset, [*opsets, opset])


def _register() -> None:
  from tf2onnx import handler

  handler.tf_op(list(_names))(_Handler)


def serve(name: str) -> None:
  """Takes TensorFlow's name for a portable op."""
  _names.add(name)
  imports.after("tf2onnx", _register)
