"""Reads the ops that a SavedModel or a GraphDef uses."""

import contextlib
import itertools
import pathlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf import message, text_format
from tensorflow.core.framework import graph_pb2
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

from tf_opkit import _tensorflow, _text
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import registry


class CustomOps(NamedTuple):
  """The uses of ops that TensorFlow lacks.

  Attributes:
    nodes: Their NodeDefs.
    op_defs: Their OpDefs by name, as they were saved. A GraphDef has none.
  """

  nodes: list[Any]
  op_defs: dict[str, Any]


def custom_ops(path: pathlib.Path) -> CustomOps:
  """Reads a SavedModel's folder or file, a MetaGraphDef or a GraphDef."""
  if path.is_dir():
    # In the order in which TensorFlow looks.
    models = [path / "saved_model.pb", path / "saved_model.pbtxt"]
    path = next(filter(pathlib.Path.is_file, models), path)
  if not path.is_file():
    raise OpLibraryError(
      f"{path} is neither a file nor a directory with a saved_model.pb. Give an "
      "op library, a SavedModel or a GraphDef."
    )
  found = CustomOps([], {})
  for meta in _meta_graphs(path):
    functions = meta.graph_def.library.function
    nodes = _tensorflow.nodes_of(meta.graph_def)
    used = {node.op for node in nodes} - {f.signature.name for f in functions}
    custom = set(itertools.filterfalse(registry.op_exists, used))
    found.nodes.extend(node for node in nodes if node.op in custom)
    saved = meta.meta_info_def.stripped_op_list.op
    found.op_defs.update({op.name: op for op in saved if op.name in custom})
  return found


def _meta_graphs(path: pathlib.Path) -> list[Any]:
  data = path.read_bytes()
  kinds: dict[Any, Callable[[Any], list[Any]]] = {
    saved_model_pb2.SavedModel: lambda m: list(m.meta_graphs),
    graph_pb2.GraphDef: lambda m: [meta_graph_pb2.MetaGraphDef(graph_def=m)],
    meta_graph_pb2.MetaGraphDef: lambda m: [m],
  }
  for (kind, graphs_in), binary in itertools.product(
    kinds.items(), [True, False]
  ):
    with contextlib.suppress(message.DecodeError, text_format.ParseError):
      metas = graphs_in(
        kind.FromString(data)
        if binary
        else text_format.Parse(_text.decode(data), kind())
      )
      nodes = [node for meta in metas for node in meta.graph_def.node]
      # Binary data may parse as the wrong message, but then gives no op names.
      if nodes and all(re.fullmatch(r"[\w>.\-/]+", node.op) for node in nodes):
        return list(metas)
  raise OpLibraryError(
    f"{path} is not an op library, a SavedModel or a GraphDef with any node, or "
    "it is damaged. For a Keras model, use what model.export() writes."
  )
