"""Reads a library of record format 2, which has no table. Users have such files."""

import ctypes
from collections.abc import Mapping
from typing import Any

from ..opdef import specs
from . import portable_op

_MAX_RANK = 16
_Say = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)


class _Operand(ctypes.Structure):
  _fields_ = (
    ("data", ctypes.c_void_p),
    ("rank", ctypes.c_int64),
    ("dims", ctypes.c_int64 * _MAX_RANK),
  )


class _Request(ctypes.Structure):
  _fields_ = (
    ("op", ctypes.c_char_p),
    ("node_def", ctypes.c_char_p),
    ("node_def_size", ctypes.c_int64),
    ("operands", ctypes.POINTER(_Operand)),
    ("operand_count", ctypes.c_int64),
    ("pool", ctypes.c_void_p),
    ("message", ctypes.c_char * 1024),
  )


def without_tensorflow(data: bytes) -> bytes:
  """Returns the bytes of a copy that does not register its ops with TensorFlow."""
  return data.replace(b"OPKIT REGISTERS: Y\0", b"OPKIT REGISTERS: N\0")


def ops_of(code: ctypes.CDLL) -> list[portable_op.Op]:
  """Returns a loaded library's ops, or raises ValueError."""
  said: list[tuple[bytes, bytes]] = []
  code.opkit_describe_1(_Say(lambda key, value: said.append((key, value))))
  described: list[dict[str, list[str]]] = []
  for key, value in (
    (portable_op.text(k), portable_op.text(v)) for k, v in said
  ):
    if key == "problem":
      raise ValueError(f"has a faulty OPKIT_OP: {value}")
    if key == "op":
      described.append({})
    if key == "type":
      described[-1]["kernel"][-1] += f" {value}"
    else:
      described[-1].setdefault(key, []).append(value)
  return [_op(code, fields) for fields in described]


def _op(code: ctypes.CDLL, fields: Mapping[str, list[str]]) -> portable_op.Op:
  signature = specs.parse(
    fields["op"][0], *(fields.get(x, []) for x in ("input", "output", "attr"))
  )
  is_dynamic = "depends on the data" in "".join(fields.get("obstacle", []))
  return portable_op.Op(
    code,
    _Entry(),
    signature,
    "".join(fields.get("doc", [])),
    [
      portable_op.Kernel("CPU", dict(pair.split("=") for pair in line.split()))
      for line in fields["kernel"]
    ],
    "stateful" in fields,
    "elementwise" in fields,
    [arg.name for arg in signature.outputs if is_dynamic],
  )


class _Entry:
  """An op of such a library. See `portable_op.Entry`."""

  obstacle = "its library is too old. Rebuild it"
  is_named_by_hash = True

  def infer(
    self, op: portable_op.Op, values: Mapping[str, Any], *rest: Any
  ) -> list[Any]:
    shapes, count = rest[:2]
    if not all(isinstance(size, int) for shape in shapes for size in shape):
      raise ValueError("its library is too old for symbolic sizes. Rebuild it")
    operands = (_Operand * (len(shapes) + count))()
    for operand, shape in zip(operands, shapes, strict=False):
      operand.rank, operand.dims = len(shape), tuple(shape[:_MAX_RANK])
    node_def = op.signature.node_def(values)
    request = _Request(
      op.name.encode(), node_def, len(node_def), operands, len(operands)
    )
    if op.code.opkit_call_1(ctypes.byref(request)):
      raise ValueError(request.message.decode(errors="replace"))
    return [tuple(x.dims[: x.rank]) for x in operands[len(shapes) :]]

  def serve_xla(
    self, op: portable_op.Op, adapter: ctypes.CDLL, name: str
  ) -> None:
    adapter.opkit_xla_serve_format2(
      name.encode(), op.code.opkit_call_1, op.name.encode()
    )

  def serve_ffi(
    self, op: portable_op.Op, adapter: Any, name: str
  ) -> tuple[ctypes.CDLL, str, dict[str, Any]]:
    return (
      op.code,
      f"{op.name}\0",
      {"cpu": op.code.opkit_ffi_1},
    )  # It needs no adapter.

  def pointers(self) -> tuple[Any, Any]:
    raise ValueError(self.obstacle)
