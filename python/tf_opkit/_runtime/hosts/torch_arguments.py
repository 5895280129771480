"""Makes an operator's arguments of what a caller gave. torch.compile traces this."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..opdef import attrs
from ..portable import abi, arguments, functions
from ..portable.portable_op import Op

UNKNOWN_RANK = [abi.UNKNOWN + 1]  # A shape attr. A schema's ints go no lower.

_NUMBERS = {
  float: arguments.Operand("float32", True),
  int: arguments.Operand("int64", True),
}
_AUTOCAST = (torch.float16, torch.bfloat16, torch.float32)


def type_name(dtype: Any) -> str:
  """Returns "float32" for torch.float32, and for that name."""
  return str(dtype).removeprefix("torch.")


def dtype_of(name: Any) -> Any:
  """Undoes `type_name`."""
  dtype = getattr(torch, type_name(name), None)
  if not isinstance(dtype, torch.dtype):
    raise TypeError(f"PyTorch has no type {name!r}")
  return dtype


def _is_symbol(value: Any) -> bool:
  return isinstance(value, (torch.SymInt, torch.fx.Proxy))


_HOST = arguments.Host(
  (torch.Tensor, torch.fx.Proxy), lambda x: type_name(dtype_of(x)), _is_symbol
)


def _given(kind: str, item: Any) -> Any:
  """Returns one value of an attr as an operator takes it."""
  if kind == "shape":
    return UNKNOWN_RANK if item is None else [*item]
  if kind == "string" and isinstance(item, bytes):
    text = item.decode(errors="ignore")  # torch.compile cannot pass bytes on.
    return text if text.encode() == item else item
  return dtype_of(item) if kind == "type" else item


def _taken(kind: str, item: Any) -> Any:
  """Undoes `_given`."""
  if kind == "shape":
    return None if list(item) == UNKNOWN_RANK else tuple(item)
  return type_name(item) if kind == "type" else item


def _attr(op: str, declared: attrs.Attr, value: Any) -> Any:
  value = arguments.attr(op, declared, _HOST, value)
  if declared.is_list:
    return [_given(declared.kind, item) for item in value]
  return _given(declared.kind, value)


def _constant(op: str, name: str, rank: int, value: Any) -> Any:
  if rank and type(value) in (list, tuple):  # The usual case, sooner.
    for size in value:
      if type(size) is not int:
        break
    else:
      return [*value]
  if isinstance(value, torch.fx.Proxy):
    return value
  if (
    torch.jit.is_tracing()
    and torch.onnx.is_in_onnx_export()
    and any(isinstance(x, torch.Tensor) for x in _leaves(value))
  ):
    raise ValueError(
      f"{op}: TorchScript's exporter would fix the value of {name}. Use "
      "tf_opkit.onnx.export, or dynamo=True"
    )
  return arguments.constant(op, name, rank, _HOST, value)


def converter(op: Op, name: str) -> Callable[[Any], Any]:
  """Returns what checks and copies an attr or a constant input."""
  if name in op.constants:
    return functools.partial(_constant, op.name, name, op.constants[name])
  return functools.partial(_attr, op.name, op.signature.attrs[name])


def attr_values(op: Op, given: Sequence[Any]) -> dict[str, Any]:
  """Checks an operator's arguments, and returns all attrs as attrs.py has them."""
  named, types = dict(zip(functions.argument_names(op), given, strict=True)), {}
  for arg in op.signature.inputs:
    if arg.name not in op.constants:
      items = named[arg.name] if arg.is_list else [named[arg.name]]
      types[arg.name] = [_operand(item) for item in items]
  for name in op.signature.given_attrs:
    kind = op.signature.attrs[name].kind
    if op.signature.attrs[name].is_list:
      named[name] = [_taken(kind, item) for item in named[name]]
    else:
      named[name] = _taken(kind, named[name])
  return arguments.attr_values(op, types, named)


def _leaves(value: Any) -> list[Any]:
  if isinstance(value, (list, tuple)):
    return [leaf for item in value for leaf in _leaves(item)]
  return [value]


def _stacked(value: Any) -> Any:
  """Makes one tensor of nested lists that hold only tensors, with their gradients."""
  if isinstance(value, (list, tuple)) and value:
    items = [_stacked(item) for item in value]
    if all(isinstance(item, torch.Tensor) for item in items):
      return torch.stack(items)
  return value


def _operand(value: Any) -> arguments.Operand:
  if isinstance(value, torch.Tensor):
    return arguments.Operand(type_name(value.dtype))
  if type(value) in _NUMBERS:
    return _NUMBERS[type(value)]
  typed = [x for x in _leaves(value) if hasattr(x, "dtype")]
  dtype = torch.as_tensor(typed[0] if typed else value).dtype
  return arguments.Operand(type_name(dtype), not typed)


def _tensor(value: Any, dtype: Any, device: Any) -> Any:
  if isinstance(value, torch.Tensor):
    return value
  if type(value) not in _NUMBERS and any(
    isinstance(x, torch.Tensor) for x in _leaves(value)
  ):
    # Unlike torch.tensor, this keeps their gradients.
    return torch.stack([_tensor(item, dtype, device) for item in value])
  return torch.tensor(value, dtype=dtype, device=device)


class Inputs:
  """Makes tensors of an op's inputs, in the types that its kernels take."""

  def __init__(self, op: Op) -> None:
    self._op, self._name = op, op.name
    inputs = enumerate(op.signature.inputs)
    self._args = [(i, x) for i, x in inputs if x.name not in op.constants]
    # Those that must have one type, with the types that autocast may give them.
    groups: dict[str, tuple[list[int], list[Any]]] = {}
    for i, arg in self._args:
      types = [x for x in _AUTOCAST if type_name(x) in op.types_of(arg)]
      if types and not arg.type_list_attr:
        groups.setdefault(arg.type_attr or arg.name, ([], types))[0].append(i)
    self._groups = list(groups.values())

  def prepared(self, given: Sequence[Any]) -> list[Any]:
    """Returns the arguments of the operator."""
    found = [*given]
    lists = {
      i: [_stacked(x) for x in arguments.listed(self._name, arg, found[i])]
      for i, arg in self._args
    }
    others = [
      x
      for each in lists.values()
      for x in each
      if not isinstance(x, torch.Tensor)
    ]
    if others and any(isinstance(x, torch.fx.Proxy) for x in others):
      return found
    if torch._C._is_any_autocast_enabled():
      for places, types in self._groups:
        dtype = _promoted([x for i in places for x in lists[i]], types)
        for i in places if dtype is not None else ():
          lists[i] = [x.to(dtype) if _is_cast(x) else x for x in lists[i]]
    if others:
      lists = self._tensors(lists)
    for i, arg in self._args:
      found[i] = lists[i] if arg.is_list else lists[i][0]
    return found

  def _tensors(self, lists: dict[int, list[Any]]) -> dict[int, list[Any]]:
    try:
      types = {arg.name: list(map(_operand, lists[i])) for i, arg in self._args}
      values = arguments.implied_attrs(self._op, types)
    except (TypeError, ValueError) as error:
      raise type(error)(f"{self._name}: {error}") from None
    device = _device_of(list(lists.values()))
    return {
      i: [
        _tensor(item, dtype_of(name), device)
        for item, name in zip(lists[i], arg.types(values), strict=True)
      ]
      for i, arg in self._args
    }


def _device_of(value: Any) -> Any:
  """Returns that of the first tensor in nested lists, or None."""
  for item in value if isinstance(value, (list, tuple)) else ():
    if (
      found := item.device
      if isinstance(item, torch.Tensor)
      else _device_of(item)
    ) is not None:
      return found
  return None


def _is_cast(value: Any) -> bool:
  """Whether autocast may change a value's type."""
  return (
    isinstance(value, torch.Tensor)
    and value.dtype in _AUTOCAST
    and value.device.type in ("cpu", "cuda")
    and torch.is_autocast_enabled(value.device.type)
  )


def _promoted(values: Sequence[Any], types: Sequence[Any]) -> Any:
  """Returns the type for inputs that must have one of `types`, or None."""
  found = [x.dtype for x in values if _is_cast(x)]
  if not found or (found[0] in types and all(x == found[0] for x in found)):
    return None
  return types[-1]
