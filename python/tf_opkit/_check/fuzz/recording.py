"""`record_samples`: writes down the calls that tests make, for `--samples`."""

import collections
import contextlib
import os
import pathlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._check.core import comparison
from tf_opkit._check.fuzz.inputs import calls, signature
from tf_opkit._load import registry

_MAX_CALLS, _MAX_ELEMENTS = 20, 100_000
_NODE = "opkit_record_sample"
_HEAD = """\
# Written by tf_opkit.testing.record_samples, for `opkit check --samples`.
import numpy as np
import tensorflow as tf

RECORDED = True
"""


def _attr(kind: str, value: Any) -> Any:
  """Returns an attr's value as plain data."""
  if kind.startswith("list("):
    return [_attr(kind[5:-1], item) for item in value]
  if kind == "type":
    return tf.as_dtype(value).name
  if kind == "shape":
    shape = tf.TensorShape(value)
    return None if shape.rank is None else shape.as_list()
  if kind == "string":
    return tf.compat.as_bytes(value)
  return {"bool": bool, "float": float, "int": int}.get(kind, str)(value)


def _remove_recording_nodes(graph: Any) -> None:
  """Keeps a SavedModel from calling back into this process."""
  for node in _tensorflow.nodes_of(graph):
    if node.op == "EagerPyFunc" and _NODE in node.name:
      node.op = "NoOp"
      node.input[:] = [name for name in node.input if name.startswith("^")]
      node.ClearField("attr")


class _Recorder:
  def __init__(self) -> None:
    self.is_on = True
    self.found: dict[str, dict[str, str]] = collections.defaultdict(dict)

  def __call__(
    self,
    op_type: str | bytes,
    inputs: Sequence[Any],
    attrs: Sequence[Any] | None,
    outputs: object,
    op_name: str | None = None,
    graph: tf.Graph | None = None,
  ) -> None:
    name = tf.compat.as_str(op_type)
    if (
      name.startswith("_")
      or hasattr(tf.raw_ops, name)
      or not registry.op_exists(name)
    ):
      return
    if graph is None:
      if tf.executing_eagerly():
        flat = attrs or ()
        self._add(name, inputs, dict(zip(flat[::2], flat[1::2], strict=True)))
    elif graph.building_function and not _tensorflow.is_tracing_for_elsewhere():
      node = graph.get_operation_by_name(op_name)
      values = {
        attr.name: node.get_attr(attr.name) for attr in node.op_def.attr
      }
      plain = [x for x in node.inputs if x.dtype not in calls.HANDLE_TYPES]
      is_plain = [x.dtype not in calls.HANDLE_TYPES for x in node.inputs]

      def add(*tensors: tf.Tensor) -> None:
        given = iter(tensors)
        self._add(name, [next(given) if x else None for x in is_plain], values)

      tf.py_function(add, plain, [], name=_NODE)
      _tensorflow.before_saving(_remove_recording_nodes)

  def _add(
    self, name: str, inputs: Sequence[Any], attrs: Mapping[str, Any]
  ) -> None:
    if not self.is_on or len(self.found[name]) >= _MAX_CALLS:
      return
    op = signature.Signature(name)
    tensors = [x if x is None else tf.convert_to_tensor(x) for x in inputs]
    values: list[Any] = [
      {}
      if x is None or x.dtype in calls.HANDLE_TYPES
      else comparison.as_array(x)
      for x in tensors
    ]
    if any(getattr(value, "size", 0) > _MAX_ELEMENTS for value in values):
      return
    arguments: calls.Arguments = {}
    for arg in op.inputs:
      if counted := arg.number_attr or arg.type_list_attr:
        count = attrs[counted] if arg.number_attr else len(attrs[counted])
        arguments[arg.name], values = values[:count], values[count:]
      else:
        arguments[arg.name], *values = values
    for attr in op.given_attrs:
      if attrs.get(attr.name) is not None:
        arguments[attr.name] = _attr(attr.type, attrs[attr.name])
    # Keep two calls with the same types and shapes, as values may take other paths.
    outline = repr(calls.map_arrays(lambda a: f"{a.dtype}{a.shape}", arguments))  # type: ignore[arg-type,return-value]
    text = calls.source(arguments)
    if list(self.found[name].values()).count(outline) < 2:
      self.found[name][text] = outline


@contextlib.contextmanager
def record_samples(path: str | os.PathLike[str]) -> Iterator[None]:
  """Records this thread's calls of custom ops, as a file for `opkit check --samples`.

  It sees eager calls, and those of functions that are traced inside the block. The
  file is replaced when the block ends, even by an exception.
  """
  file, recorder = pathlib.Path(path).absolute(), _Recorder()
  if not file.parent.is_dir() or file.is_dir():
    raise FileNotFoundError(
      f"Cannot write samples to {file}. Name a file in a folder that exists."
    )
  try:
    with _tensorflow.op_callback(recorder):
      yield
  finally:
    recorder.is_on = False
    rows = "".join(
      f"  {name!r}: [\n"
      + "".join(f"    {text},\n" for text in texts)
      + "  ],\n"
      for name, texts in sorted(recorder.found.items())
    )
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
      partial = pathlib.Path(folder, file.name)
      partial.write_text(f"{_HEAD}SAMPLES = {{\n{rows}}}\n", "utf-8")
      partial.replace(file)
