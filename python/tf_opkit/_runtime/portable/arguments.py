"""Checks and copies the arguments of a portable op, alike for every host.

torch.compile traces the functions that convert a value, so they are kept plain.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..opdef import attrs, signatures, specs
from .portable_op import Op

_NOT_LISTS = (str, bytes, bytearray, dict, set, frozenset)
_WIDENING = ["bool", "int", "float", "complex"]


class Host(NamedTuple):
  """What differs between hosts.

  Attributes:
    tensors: The classes of its tensors, traced or not.
    type_name: Names one of its element types, or raises TypeError.
    is_symbol: Whether a value stands for a size while a function is traced.
  """

  tensors: tuple[type, ...]
  type_name: Callable[[Any], str]
  is_symbol: Callable[[Any], bool] = lambda _: False


class Operand(NamedTuple):
  """The type of what is given for a tensor. That of a Python number is weak."""

  type: str
  is_weak: bool = False


@contextlib.contextmanager
def naming(op: Op) -> Iterator[None]:
  """Puts an op's name before the message of a caller's mistake."""
  try:
    yield
  except (TypeError, ValueError) as error:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    raise kind(f"{op.name}: {error}") from None


def _item(kind: str, value: Any, host: Host) -> Any:
  """Returns one value of an attr. Raises LookupError for a tensor, or TypeError."""
  if type(value) in signatures.PLAIN.get(kind, ()):
    return value
  if isinstance(value, host.tensors):
    raise LookupError
  if kind == "string" and isinstance(value, (str, bytes)):
    return value
  if kind == "type" and host.type_name(value) in attrs.ELEMENT_TYPES:
    return host.type_name(value)
  if isinstance(value, _NOT_LISTS):
    raise TypeError
  if kind == "shape":
    if value is None or getattr(value, "rank", 0) is None:
      return None
    return tuple([-1 if x is None else _item("int", x, host) for x in value])
  if kind == "bool" and type(value).__name__ in ("bool", "bool_"):  # NumPy's.
    return bool(value)
  if kind == "float" and not getattr(value, "shape", ()):
    return float(value)
  if kind == "int":
    return int(operator.index(value))
  raise TypeError


def attr(op: str, declared: attrs.Attr, host: Host, value: Any) -> Any:
  """Returns a copy of what a caller gave for an attr. None asks for any default.

  The copy is as attrs.py has values, but that a string may be a `str`.
  """
  if value is None and declared.default:
    value = declared.default[0]
  kind = declared.kind
  try:
    if not declared.is_list:
      return _item(kind, value, host)
    if isinstance(value, host.tensors):
      raise LookupError
    if not isinstance(value, _NOT_LISTS):
      return [_item(kind, item, host) for item in value]
  except LookupError:
    raise TypeError(
      f"{op}: {declared.name} is an attr, so it cannot be traced or be a tensor. Pass "
      "a static Python value, or make it an input of the op"
    ) from None
  except TypeError:
    pass
  kind = f"list({kind})" if declared.is_list else kind
  raise TypeError(
    f"{op}: {declared.name} is {value!r}, and must be of the kind {kind}"
  )


def constant(op: str, name: str, rank: int, host: Host, value: Any) -> Any:
  """Returns a copy of what a caller gave for a constant input: a size, or a list."""
  if not host.is_symbol(value) and hasattr(value, "tolist"):
    value = value.tolist()
  try:
    if not isinstance(value, _NOT_LISTS):
      sizes = [
        x if type(x) is int or host.is_symbol(x) else operator.index(x)
        for x in (value if rank else [value])
      ]
      return sizes if rank else sizes[0]
  except TypeError:
    pass
  kind = "a sequence of ints" if rank else "an int"
  raise TypeError(f"{op}: {name} is {value!r}, and must be {kind}")


def listed(op: str, arg: specs.Arg, value: Any) -> list[Any]:
  """Returns a new list of what a caller gave for each tensor of an input."""
  if arg.is_list and value is not None and not isinstance(value, (list, tuple)):
    raise TypeError(
      f"{op}: {arg.name} is a {type(value).__name__}, and must be a list of tensors"
    )
  items = [*value] if arg.is_list and value is not None else [value]
  if any(item is None for item in items):
    raise TypeError(
      f"{op}: {arg.name} is or holds None, and no input is optional. Pass a tensor, "
      "which may be empty"
    )
  return items


def _kind(name: str) -> int:
  return next((i for i, kind in enumerate(_WIDENING) if kind in name), -1)


def _holds(name: str, weak: str) -> bool:
  """Whether a Python number takes a type: one of its own kind, or of a wider one."""
  return 0 <= _kind(weak) <= _kind(name)


def _shared_type(declared: attrs.Attr, given: Sequence[Operand]) -> str:
  """Returns the value of a type attr, given the inputs that share it."""
  if typed := [x.type for x in given if not x.is_weak]:
    return typed[0]
  widest = (
    max([x.type for x in given], key=_kind) if given[1:] else given[0].type
  )
  usual = (
    "int32" if widest == "int64" else widest
  )  # PyTorch's is not the others'.
  choices = [x for x in declared.default if _holds(x, widest)]
  choices += [x for x in (usual, widest) if x in (declared.allowed or [x])]
  return [*choices, usual][0]


def _encoded(value: Any) -> Any:
  if isinstance(value, list):
    return [_encoded(item) for item in value]
  return value.encode() if isinstance(value, str) else value


def implied_attrs(
  op: Op, inputs: Mapping[str, Sequence[Operand]]
) -> dict[str, Any]:
  """Returns the attrs that follow from the inputs, or raises TypeError or ValueError.

  Args:
    op: The op.
    inputs: The types of each input's tensors. It leaves out constant inputs.
  """
  signature, values = op.signature, dict[str, Any]()
  args = [arg for arg in signature.inputs if arg.name in inputs]
  for arg in args:
    if arg.type_list_attr:
      values.setdefault(arg.type_list_attr, [x.type for x in inputs[arg.name]])
    if arg.number_attr:
      values.setdefault(arg.number_attr, len(inputs[arg.name]))
    if arg.type_attr and arg.type_attr not in values:
      declared = signature.attrs[arg.type_attr]
      sharing = [
        y for x in args if x.type_attr == arg.type_attr for y in inputs[x.name]
      ]
      if not (sharing or declared.default):
        raise ValueError(f"no input tells what {arg.type_attr} is")
      values[arg.type_attr] = (
        _shared_type(declared, sharing) if sharing else declared.default[0]
      )
  for arg in args:
    found, wanted = inputs[arg.name], arg.types(values)
    if len(found) != len(wanted):
      raise ValueError(
        f"{arg.name} has {len(found)} tensors, and needs {len(wanted)}"
      )
    for own, name in zip(found, wanted, strict=True):
      if own.type != name and not (own.is_weak and _holds(name, own.type)):
        raise TypeError(f"{arg.name} is of {own.type}, and must be of {name}")
  return values


def attr_values(
  op: Op, inputs: Mapping[str, Sequence[Operand]], given: Mapping[str, Any]
) -> dict[str, Any]:
  """Does as `implied_attrs`, for all attrs, and holds them to the op's declaration.

  `given` has what `attr` and `constant` have returned, by name.
  """
  signature, values = op.signature, implied_attrs(op, inputs)
  for name in signature.given_attrs:
    is_text = signature.attrs[name].kind == "string"
    values[name] = _encoded(given[name]) if is_text else given[name]
  for arg in signature.inputs:
    if (rank := op.constants.get(arg.name)) is not None and arg.name in given:
      limit = 2 ** (31 if arg.type == "int32" else 63)
      for size in given[arg.name] if rank else [given[arg.name]]:
        if type(size) is int and not -limit <= size < limit:
          raise ValueError(f"{arg.name} cannot hold {size}")
  op.check(values)
  return values
