"""The schema of an op's operator in PyTorch. This imports no framework.

An operator's arguments are the op's inputs, and then the attrs that a caller gives.
"""

import math
import re
from typing import Any

from ..opdef import attrs, signatures
from ..portable.portable_op import Op

_KINDS = {
  "bool": "bool",
  "float": "float",
  "int": "int",
  "shape": "int[]",
  "string": "str",
  "type": "ScalarType",
}


def _form(kind: str, is_list: object) -> str:
  return f"{kind}[]" if is_list else kind


def parameters(op: Op) -> list[str]:
  """Returns the type and the name of each argument."""
  signature, kinds = op.signature, {}
  for arg in signature.inputs:
    rank = op.constants.get(arg.name)
    kinds[arg.name] = (
      _form("Tensor", arg.is_list) if rank is None else _form("SymInt", rank)
    )
  for name in signature.given_attrs:
    attr = signature.attrs[name]
    kinds[name] = _form(_KINDS[attr.kind], attr.is_list)
  return [f"{kind} {signatures.identifier(x)}" for x, kind in kinds.items()]


def results(op: Op) -> list[str]:
  """Returns the type of each output."""
  return [_form("Tensor", arg.is_list) for arg in op.signature.outputs]


def _can_spell(attr: attrs.Attr, value: Any) -> bool:
  if attr.is_list and attr.kind != "int":
    return attr.kind == "float" and not value
  if attr.kind == "string":
    return bool(re.fullmatch(rb"[\w .+-]*", value))
  numbers = value if attr.is_list else [value]
  return attr.kind in ("bool", "float", "int") and all(
    math.isfinite(x) and abs(x) < 2**62 for x in numbers
  )


def defaults(op: Op) -> list[Any]:
  """Returns those of the last arguments, as far as a schema can hold them.

  With them, an export still runs after its op has gained such an attr.
  """
  found: list[Any] = []
  for name in reversed(op.signature.given_attrs):
    attr = op.signature.attrs[name]
    if not (attr.default and _can_spell(attr, value := attr.default[0])):
      break
    found.insert(0, value.decode() if isinstance(value, bytes) else value)
  return found


def text(op: Op) -> str:
  """Returns the schema, less the operator's name."""
  listed = parameters(op)
  for i, value in enumerate(reversed(defaults(op)), 1):
    listed[-i] += f"={value!r}"
  return f"({', '.join(listed)}) -> ({', '.join(results(op))})"
