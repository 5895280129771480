"""Asks a portable op for its outputs' shapes, through opkit/private/abi.h."""

import ctypes
from collections.abc import Sequence

from tf_opkit import _text

_MOST_AXES = 16


class _Operand(ctypes.Structure):
  _fields_ = (
    ("data", ctypes.c_void_p),
    ("rank", ctypes.c_int64),
    ("dims", ctypes.c_int64 * _MOST_AXES),
  )


class _Request(ctypes.Structure):
  _fields_ = (
    ("op", ctypes.c_char_p),
    ("node", ctypes.c_char_p),
    ("node_size", ctypes.c_int64),
    ("operands", ctypes.POINTER(_Operand)),
    ("operand_count", ctypes.c_int64),
    ("pool", ctypes.c_void_p),
    ("message", ctypes.c_char * 1024),
  )


def of_outputs(
  library: ctypes.CDLL,
  op: str,
  node: bytes,
  inputs: Sequence[Sequence[int]],
  count: int,
) -> list[tuple[int, ...]]:
  """Returns `count` shapes, or raises ValueError with what the op's rule says."""
  operands = (_Operand * (len(inputs) + count))()
  for operand, shape in zip(operands, inputs, strict=False):
    operand.rank, operand.dims = len(shape), tuple(shape[:_MOST_AXES])
  request = _Request(op.encode(), node, len(node), operands, len(operands))
  if library.opkit_call_1(ctypes.byref(request)):
    raise ValueError(_text.decode(request.message))
  return [tuple(x.dims[: x.rank]) for x in operands[len(inputs) :]]
