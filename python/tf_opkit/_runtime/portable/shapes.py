"""Runs an op's shape rule, on sizes that may be a host's symbols."""

import ctypes
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..opdef import attrs
from . import abi
from .portable_op import Op

_Binary = Callable[[Any, Any], Any]


class Algebra(NamedTuple):
  """What a host's sizes need besides Python's operators."""

  minimum: _Binary = min
  maximum: _Binary = max
  equal: _Binary = operator.eq


_PLAIN = Algebra()


class _Symbols:
  """Maps a host's symbolic sizes to the rule's numbers. Comparisons are lazy."""

  def __init__(self, algebra: Algebra) -> None:
    self._algebra, self._known = algebra, list[Any]()
    self.errors: list[BaseException] = []

  def encode(self, size: Any) -> int:
    if type(size) is int:
      return size
    self._known.append(size)
    return abi.UNKNOWN + len(self._known)

  def decode(self, number: int) -> Any:
    if number > abi.UNKNOWN + abi.SYMBOLS:
      return number
    return (
      self._known[number - abi.UNKNOWN - 1] if number > abi.UNKNOWN else None
    )

  def _is_signed(self, size: Any) -> bool:
    try:
      return not size >= 0
    except Exception:  # Each host has its own way to say that it cannot tell.
      return True

  def _quotient(self, a: Any, b: Any) -> Any:
    """Rounds toward zero, as C does."""
    most = self._algebra.maximum
    if b < 0:
      return -self._quotient(a, -b)
    return most(a, 0) // b - most(-a, 0) // b if self._is_signed(a) else a // b

  def _remainder(self, a: Any, b: Any) -> Any:
    is_signed = self._is_signed(a) or self._is_signed(b)
    return a - b * self._quotient(a, b) if is_signed else a % b

  def calculate(self, _: int, operation: bytes, x: int, y: int) -> int:
    def value(size: Any) -> int:
      return int(bool(size()) if callable(size) else size)

    operations: dict[bytes, _Binary] = {
      b"+": operator.add,
      b"-": operator.sub,
      b"*": operator.mul,
      b"/": self._quotient,
      b"%": self._remainder,
      b"m": self._algebra.minimum,
      b"M": self._algebra.maximum,
      b"<": lambda a, b: lambda: a < b,
      b"=": lambda a, b: lambda: self._algebra.equal(a, b),
      b"&": lambda a, b: lambda: value(a) and value(b),
      b"!": lambda a, _: lambda: not value(a),
      b"v": lambda a, _: value(a),
    }
    try:
      return self.encode(operations[operation](self.decode(x), self.decode(y)))
    except BaseException as error:  # Nothing may be raised into the library.
      self.errors.append(error)
      return abi.UNKNOWN


def _sizes(sizes: Sequence[int]) -> Any:
  return (ctypes.c_int64 * max(len(sizes), abi.MAX_RANK))(*sizes)


def _value(kind: str, value: Any) -> abi.Value:
  if kind == "float":
    return abi.Value(real=value)
  if kind == "string":
    return abi.Value(len(value), data=value)
  if kind != "shape":
    return abi.Value(attrs.type_number(value) if kind == "type" else value)
  if value is None:
    return abi.Value(-1)
  return abi.Value(len(value), data=bytes(_sizes(value)))


def _attrs(op: Op, values: Mapping[str, Any]) -> Any:
  found = (abi.Attr * len(op.signature.attrs))()
  for i, (name, attr) in enumerate(op.signature.attrs.items()):
    items = values[name] if attr.is_list else [values[name]]
    array = (abi.Value * len(items))(*(_value(attr.kind, x) for x in items))
    found[i] = abi.Attr(len(items), array)
  return found


def infer(
  op: Op,
  values: Mapping[str, Any],
  shapes: Sequence[Any],
  constants: Mapping[int, Sequence[Any]],
  algebra: Algebra = _PLAIN,
) -> list[Any]:
  """Returns the shape of each output. None is an unknown shape, or size.

  Args:
    op: The op.
    values: Those of its attrs.
    shapes: That of each of its tensors that is an input, or None if unknown.
    constants: The values of its constant inputs, by their places in `shapes`.
    algebra: For symbolic sizes.

  Raises:
    ValueError: The rule refuses the inputs, or asks what a symbol does not tell.
  """
  count = sum(len(arg.types(values)) for arg in op.signature.outputs)
  return op.entry.infer(op, values, shapes, count, constants, algebra)


def infer_by_table(
  table: abi.Table,
  address: int,
  op: Op,
  values: Mapping[str, Any],
  shapes: Sequence[Any],
  count: int,
  constants: Mapping[int, Sequence[Any]],
  algebra: Algebra,
) -> list[Any]:
  """Does `infer` for the OpkitOp at `address`, which has `count` outputs."""
  symbols, errors = _Symbols(algebra), []
  host = abi.Host(
    ctypes.sizeof(abi.Host),
    abi.Fail(lambda _, __, message: errors.append(message)),
    calculate=abi.Calculate(symbols.calculate),
  )
  inputs, outputs = (abi.Tensor * len(shapes))(), (abi.Tensor * count)()
  data = {i: _sizes(list(map(symbols.encode, x))) for i, x in constants.items()}
  for i, (tensor, shape) in enumerate(zip(inputs, shapes, strict=True)):
    tensor.ndim = -1 if shape is None else len(shape)
    tensor.shape = _sizes(list(map(symbols.encode, shape or ())))
    tensor.data = ctypes.addressof(data[i]) if i in data else None
  for tensor in outputs:
    tensor.shape = _sizes([])
  reference = ctypes.byref(host)
  if node := table.create(
    address, abi.SHAPES_ONLY, _attrs(op, values), reference
  ):
    table.infer(node, inputs, outputs, reference)
    table.destroy(node)
  if symbols.errors:
    cause = str(symbols.errors[0]).strip().partition("\n")[0]
    raise ValueError(
      "its shape rule needs more of a symbolic size than is known: "
      f"{cause.rstrip('.')}. Use Dim's operators and "
      "Require(), in place of value(), `if` and `&&`"
    ) from symbols.errors[0]
  if errors:
    raise ValueError(errors[0].decode(errors="replace"))
  return [
    None if x.ndim < 0 else tuple(map(symbols.decode, x.shape[: x.ndim]))
    for x in outputs
  ]


def is_whole(shape: Sequence[Any] | None) -> bool:
  """Whether `infer` has given all of a shape."""
  return shape is not None and all(size is not None for size in shape)


def require_whole(found: Sequence[Any]) -> None:
  """Raises ValueError unless `infer` has given every size of every shape."""
  for index, shape in enumerate(found):
    if not is_whole(shape):
      raise ValueError(
        f"its shape rule must give output {index} a whole shape, but gave {shape}"
      )
