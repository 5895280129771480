"""Which portable ops an ONNX model uses, and whether new libraries still run it.

The libraries are asked in a child process, which runs this module.
"""

import json
import pathlib
import sys
from collections.abc import Iterator, Mapping, Sequence

from tf_opkit._binary import elf
from tf_opkit._errors import OpLibraryError
from tf_opkit._inspect import exports
from tf_opkit._load import other_hosts
from tf_opkit._opdef import onnx_models
from tf_opkit._opdef.compatibility import Change
from tf_opkit._runtime.opdef import wire
from tf_opkit._runtime.portable import onnx_node, table
from tf_opkit._runtime.portable.portable_op import Op

_Uses = Sequence[tuple[onnx_models.Node, Mapping[str, str]]]


def is_model(path: pathlib.Path) -> bool:
  """Whether a path is named as an ONNX model."""
  return path.suffix == ".onnx" and path.is_file()


def uses_in(path: pathlib.Path) -> _Uses:
  """Returns a model's nodes of portable ops, each with its tensors' types."""
  try:
    found = onnx_models.nodes_in(path.read_bytes())
  except ValueError as error:
    raise OpLibraryError(
      f"{path} is not an ONNX model, or it is damaged: {error}."
    ) from None
  return [x for x in found if x[0].domain == onnx_node.domain(x[0].type)]


def _check(node: onnx_models.Node, types: Mapping[str, str], op: Op) -> None:
  """Raises ValueError where the adapter would refuse a node."""
  signature = op.signature
  if not isinstance(text := node.attrs.get(onnx_node.ATTR), str):
    raise ValueError(f"the node lacks the attribute {onnx_node.ATTR}")
  for entry in wire.Message(onnx_node.node_def(text)).messages(5):
    if entry.text(1) not in signature.attrs:
      raise ValueError(f"the model has the attr {entry.text(1)}, which is gone")
  values = onnx_node.with_defaults(signature, onnx_node.decode(signature, text))
  op.check(values)
  if obstacle := onnx_node.obstacle(op, values):
    raise ValueError(obstacle)
  for args, names in zip(
    (signature.inputs, signature.outputs),
    (node.inputs, node.outputs),
    strict=True,
  ):
    wanted = [(arg.name, x) for arg in args for x in arg.types(values)]
    if len(wanted) != len(names):
      raise ValueError("the model gives it other tensors than it declares")
    for (arg, name), tensor in zip(wanted, names, strict=True):
      if (given := types.get(tensor, "unknown")) not in (name, "unknown"):
        raise ValueError(
          f"{arg} is of {given} in the model, and must be of {name}"
        )


def breaks(uses: _Uses, ops: Mapping[str, Op]) -> Iterator[tuple[str, str]]:
  """Yields the op of each node that cannot run, and the reason."""
  for node, types in uses:
    if node.type not in ops:
      yield (
        node.type,
        "the op is gone. If another portable library has it, give that one too",
      )
      continue
    try:
      _check(node, types, ops[node.type])
    except ValueError as error:
      yield node.type, str(error)


def changes(model: pathlib.Path, files: Sequence[str]) -> list[Change]:
  """Compares a model with portable libraries."""
  if not uses_in(model):
    raise OpLibraryError(
      f"{model} uses no portable op, so there is nothing to compare."
    )
  return [Change(*x) for x in exports.ask(__name__, [str(model), *files])]


if __name__ == "__main__":
  every: dict[str, Op] = {}
  for library in map(elf.Elf, sys.argv[2:]):
    every |= table.ops_of(other_hosts.load(library, library.data))
  print(f"\n{json.dumps([*breaks(uses_in(pathlib.Path(sys.argv[1])), every)])}")
