"""`opkit inspect`."""

import contextlib
import itertools
import pathlib
import re
import runpy
from collections.abc import Callable
from typing import Any

from tf_opkit import _layout
from tf_opkit._cli import quiet
from tf_opkit._library import elf, probe, record
from tf_opkit._toolchain import errors, target

# Other projects' ops: a pattern for their names, and the import that provides them.
_IMPORTS = {
  "Addons>.*": "import tensorflow_addons",
  "IO>.*": "import tensorflow_io",
  "TFText>.*": "import tensorflow_text",
  "Horovod.*": "import horovod.tensorflow",
}


def provider(op: str) -> str | None:
  """Returns the import that provides an op, if we know it."""
  ours = runpy.run_path(str(_layout.WORKSPACE / "tf_ops/libraries.bzl"))
  imports = {
    pattern: "from {0} import {2}".format(*module.rpartition("."))
    for module, pattern in ours["LIBRARIES"].values()
  } | _IMPORTS
  return next(
    (line for name, line in imports.items() if re.fullmatch(name, op)), None
  )


def describe(path: pathlib.Path) -> dict[str, Any]:
  """Returns what `--json` prints."""
  if path.is_dir():
    # In the order in which TensorFlow looks.
    models = [path / "saved_model.pb", path / "saved_model.pbtxt"]
    path = next(filter(pathlib.Path.is_file, models), path)
  if not path.is_file():
    raise errors.OpLibraryError(
      f"{path} is neither a file nor a folder with a saved_model.pb. Give an "
      "op library, a SavedModel or a GraphDef."
    )
  with open(path, "rb") as file:
    is_library = file.read(4) == b"\x7fELF" or ".so" in path.suffixes
  return _library(path) if is_library else _graph(path)


def _library(path: pathlib.Path) -> dict[str, Any]:
  library = elf.Elf(str(path.resolve()))
  facts = record.read(library)
  held = facts and facts.contents
  if not held:
    quiet.import_tensorflow()
    if facts:
      facts.require(target.installed(), library.path)
    with probe.Probe(target.installed()) as prober:
      held = prober.examine(library.path).files[library.path]
  return {
    "kind": "library",
    "tensorflow": facts.tensorflow if facts else None,
    "ops": held.ops,
    "kernels": [
      {
        "op": kernel.op,
        "device": kernel.device,
        "label": kernel.label,
        "priority": kernel.priority,
        "constraints": kernel.readable_constraints(),
      }
      for kernel in held.kernels
    ],
  }


def _graphs(path: pathlib.Path) -> list[Any]:
  from google.protobuf import message, text_format
  from tensorflow.core.framework import graph_pb2
  from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

  data = path.read_bytes()
  kinds: dict[Any, Callable[[Any], list[Any]]] = {
    saved_model_pb2.SavedModel: lambda m: [g.graph_def for g in m.meta_graphs],
    graph_pb2.GraphDef: lambda m: [m],
    meta_graph_pb2.MetaGraphDef: lambda m: [m.graph_def],
  }
  for (kind, graphs_in), binary in itertools.product(
    kinds.items(), [True, False]
  ):
    with contextlib.suppress(
      message.DecodeError, text_format.ParseError, UnicodeError
    ):
      graphs = graphs_in(
        kind.FromString(data)
        if binary
        else text_format.Parse(data.decode("utf-8-sig"), kind())
      )
      nodes = [node for graph in graphs for node in graph.node]
      # Binary data may parse as the wrong message, but then gives no op names.
      if nodes and all(re.fullmatch(r"[\w>.\-/]+", node.op) for node in nodes):
        return list(graphs)
  raise errors.OpLibraryError(
    f"{path} is not an op library, a SavedModel or a GraphDef with any node, or "
    "it is damaged. For a Keras model, inspect what model.export() writes."
  )


def _graph(path: pathlib.Path) -> dict[str, Any]:
  quiet.import_tensorflow()
  version = target.installed().version
  from tf_opkit import _tensorflow

  used = set()
  for graph in _graphs(path):
    functions = graph.library.function
    nodes = [*graph.node, *(node for f in functions for node in f.node_def)]
    used |= {node.op for node in nodes} - {f.signature.name for f in functions}
  return {
    "kind": "graph",
    "tensorflow": version,
    "missing_ops": [
      {"op": op, "import": provider(op)}
      for op in sorted(used)
      if not _tensorflow.op_exists(op)
    ],
  }


def as_text(facts: dict[str, Any]) -> str:
  """Returns the result of `describe` for people."""
  if facts["kind"] == "graph":
    if not facts["missing_ops"]:
      return f"TensorFlow {facts['tensorflow']} has all of its ops."
    lines = [f"Ops that TensorFlow {facts['tensorflow']} lacks:"]
    for missing in facts["missing_ops"]:
      way = missing["import"] or "load its library with tf_opkit.load_library()"
      lines.append(f"  {missing['op']}: {way}")
    return "\n".join(lines)
  version = (
    facts["tensorflow"] or "unknown, as it has no record; it loads in this one"
  )
  lines = [
    f"Built for TensorFlow: {version}",
    "Ops:",
    *(f"  {op}" for op in facts["ops"]),
    "Kernels:",
  ]
  for kernel in facts["kernels"]:
    details = [
      f"{attr}={'|'.join(values)}"
      for attr, values in kernel["constraints"].items()
    ]
    details += [
      f"{key}={kernel[key]}" for key in ("label", "priority") if kernel[key]
    ]
    lines.append(
      " ".join([f"  {kernel['op']} on {kernel['device']}", *details])
    )
  return "\n".join(lines)
