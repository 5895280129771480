"""The attrs of a portable op: what each allows, and its values as protocol buffers.

A value is an int, a float, a bool, bytes, a type's name, or a shape: a tuple with -1
for an unknown size, or None. A list attr has a list of such values.
"""

import ctypes
import dataclasses
from collections.abc import Sequence
from typing import Any

from . import wire

# In the order of DataType.
TYPE_NAMES = """invalid float32 float64 int32 uint8 int16 int8 string complex64 int64
  bool qint8 quint8 qint32 bfloat16 qint16 quint16 uint16 complex128 float16 resource
  variant uint32 uint64""".split()  # noqa: SIM905
ELEMENT_TYPES = [x for x in TYPE_NAMES[1:] if x not in ("resource", "variant")]

# In AttrValue and in its ListValue.
_FIELDS = {"string": 2, "int": 3, "float": 4, "bool": 5, "type": 6, "shape": 7}


def is_inexact(name: str) -> bool:
  """Whether a tensor of that type can have a gradient."""
  return "float" in name or "complex" in name


def type_number(name: str) -> int:
  """Returns the DataType of a type."""
  return TYPE_NAMES.index(name)


def _shown(value: Any) -> str:
  return repr(value).removeprefix("b") if isinstance(value, bytes) else value


def _shape(dims: Sequence[int] | None) -> bytes:
  if dims is None:
    return wire.message([(3, True)])
  return wire.message((2, wire.message([(1, x)] if x else [])) for x in dims)


def serialized(kind: str, value: Any) -> bytes:
  """Returns an AttrValue."""
  field, items = _FIELDS[kind], value if isinstance(value, list) else [value]
  convert: Any = {"float": ctypes.c_float, "shape": _shape, "type": type_number}
  held = [convert[kind](item) if kind in convert else item for item in items]
  if not isinstance(value, list):
    return wire.message([(field, held[0])])
  if held and kind not in ("string", "shape"):
    held = [b"".join(map(wire.bare, held))]
  return wire.message([(1, wire.message((field, item) for item in held))])


@dataclasses.dataclass(frozen=True)
class Attr:
  """An attr of an op.

  Attributes:
    name: Its name.
    kind: The kind of its value, or of each of its items.
    is_list: Whether it is a list.
    allowed: The types or strings that it takes, if not all.
    minimum: The least value, or for a list the least length.
    default: Empty, or the default as its only item.
  """

  name: str
  kind: str
  is_list: bool
  allowed: Sequence[Any]
  minimum: int | None
  default: Sequence[Any] = ()

  def check(self, value: Any) -> None:
    """Raises ValueError unless a value of its kind is one that it takes."""
    for item in value if self.is_list else [value]:
      if self.allowed and item not in self.allowed:
        choices = ", ".join(map(_shown, self.allowed))
        raise ValueError(
          f"{self.name} is {_shown(item)}, and must be one of {choices}"
        )
      if self.kind == "int" and not -(2**63) <= item < 2**63:
        raise ValueError(f"{self.name} is {item}, and must fit in 64 bits")
    if self.minimum is not None:
      size = len(value) if self.is_list else value
      if size < self.minimum:
        subject = f"the length of {self.name}" if self.is_list else self.name
        raise ValueError(
          f"{subject} is {size}, and must be at least {self.minimum}"
        )

  def serialized(self, doc: str) -> bytes:
    """Returns its AttrDef."""
    fields: list[wire.Value] = [
      self.name,
      f"list({self.kind})" if self.is_list else self.kind,
      b"".join(serialized(self.kind, x) for x in self.default),
      doc,
      self.minimum is not None,
      self.minimum or 0,
      serialized(self.kind, list(self.allowed)) if self.allowed else b"",
    ]
    return wire.message((i, x) for i, x in enumerate(fields, 1) if x)
