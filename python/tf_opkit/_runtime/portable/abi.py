"""The structs of opkit/abi.h."""

import ctypes
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_size_t, c_void_p
from ctypes import c_int32 as int32
from ctypes import c_int64 as int64
from ctypes import c_uint8 as flag
from typing import Any

VERSION = 1
WITHOUT_TENSORFLOW = ".no-tensorflow"
UNKNOWN, SYMBOLS, MAX_RANK = -(2**63), 2**20, 16
SHAPES_ONLY = 0
BATCHED, SUMMED = 1, 2
DEVICES = {1: "CPU", 2: "GPU"}
KINDS = dict(enumerate(["string", "int", "float", "bool", "type", "shape"], 2))
ROLES = ("input", "output", "attr")


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
  return [(name, kind) for name in names.split()]


class Tensor(ctypes.Structure):
  _fields_ = (
    ("data", c_void_p),
    *_fields(int32, "device_type device_id ndim dtype"),
    *_fields(POINTER(int64), "shape strides"),
    ("byte_offset", int64),
  )


class Spec(ctypes.Structure):
  _fields_ = (
    ("size", c_size_t),
    *_fields(c_char_p, "text name"),
    *_fields(int32, "role kind type type_attr length_attr rank"),
    *_fields(flag, "is_list is_implied is_dynamic is_constant"),
    ("default_text", c_char_p),
    *_fields(flag, "_no_gradient _batching item_rank"),
  )

  @property
  def no_gradient(self) -> bool:
    """Whether NoGradient() names it. Older libraries lack the field."""
    return bool(self.size > Spec._no_gradient.offset and self._no_gradient)

  @property
  def batching(self) -> int:
    """0, BATCHED or SUMMED. Older libraries lack the field, or have 0 there."""
    return self._batching if self.size > Spec._batching.offset else 0


class Kernel(ctypes.Structure):
  _fields_ = (
    ("size", c_size_t),
    ("next", c_void_p),
    *_fields(int32, "device parameter_count"),
    ("types", POINTER(int32)),
    ("parameters", POINTER(POINTER(Spec))),
    ("function", c_void_p),
  )


class Op(ctypes.Structure):
  _fields_ = (
    ("size", c_size_t),
    ("next", c_void_p),
    *_fields(c_char_p, "name doc gradient problem"),
    ("specs", POINTER(POINTER(Spec)) * 3),
    ("counts", int32 * 3),
    *_fields(flag, "is_stateful is_elementwise"),
    ("kernels", c_void_p),
  )


class Value(ctypes.Structure):
  _fields_ = (("number", int64), ("real", ctypes.c_double), ("data", c_char_p))


class Attr(ctypes.Structure):
  _fields_ = (("count", int64), ("values", POINTER(Value)))


Fail = CFUNCTYPE(None, c_void_p, int32, c_char_p)
Calculate = CFUNCTYPE(int64, c_void_p, ctypes.c_char, int64, int64)


class Host(ctypes.Structure):
  _fields_ = (
    ("size", c_size_t),
    ("fail", Fail),
    *_fields(c_void_p, "allocate scratch count_threads parallel_for"),
    ("calculate", Calculate),
    *_fields(c_void_p, "stream needs_determinism"),
  )


class Table(ctypes.Structure):
  _fields_ = (
    ("size", c_size_t),
    ("ops", c_void_p),
    ("create", CFUNCTYPE(c_void_p, c_void_p, int32, c_void_p, c_void_p)),
    ("infer", CFUNCTYPE(ctypes.c_int, *[c_void_p] * 4)),
    ("compute", CFUNCTYPE(ctypes.c_int, *[c_void_p] * 3)),
    ("destroy", CFUNCTYPE(None, c_void_p)),
  )


def table_of(code: ctypes.CDLL) -> Table:
  """Returns a loaded library's table, or raises ValueError."""
  if address := CFUNCTYPE(c_void_p, int32)(("opkit_table", code))(VERSION):
    return Table.from_address(address)
  raise ValueError("was built by a later tf-opkit. Upgrade that.")


def chain(kind: Any, address: int | None) -> Iterator[Any]:
  """Yields each struct of a list that is linked by `next`."""
  while address:
    yield (item := kind.from_address(address))
    address = item.next
