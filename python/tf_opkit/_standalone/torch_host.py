"""PyTorch as a host: the Python function of each op."""

import ctypes
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.autograd import forward_ad

from . import attrs, functions, gradients, signatures, table, torch_op
from .portable_op import Op
from .torch_autograd import Autograd

_OLDEST = "2.10"  # Its stable ABI has lists, strings and threads.

# A call that nothing watches goes straight to the kernel. torch.compile reads this
# too. No name of an OpDef starts with _, so none can hide ours.
_SOURCE = """
def _function({parameters}):
  {conversions}
  if _is_compiling():
    return {pack}_tracked({arguments}))
  if {is_unusual} or _forward_ad._current_level >= 0 or _is_transformed() \\
      or _count_modes() or _is_tracing():
    return {pack}_watched({arguments}))
  if ({needs_gradient}) and _is_grad_enabled():
    return {pack}_record(_untracked, {arguments}))
  return {pack}_untracked({arguments}))
"""
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_libraries: list[Any] = []  # PyTorch forgets the ops of one that is freed.


def _shape(value: Any) -> list[int]:
  if value is None:
    return torch_op.UNKNOWN_RANK
  return [-1 if size is None else size for size in value]


def _text(value: Any) -> Any:
  """torch.compile cannot pass bytes on."""
  text = value.decode(errors="ignore") if isinstance(value, bytes) else value
  return text if text is value or text.encode() == value else value


def _sizes(value: Any) -> Any:
  return value.tolist() if hasattr(value, "tolist") else value


def _converter(attr: attrs.Attr) -> Any:
  """Returns what makes an operator's argument of a caller's value, if anything."""
  convert = {"shape": _shape, "type": torch_op.dtype_of}.get(attr.kind)
  if convert and attr.is_list:
    return lambda items: [convert(item) for item in items]
  return convert


def _any_unusual(tensors: Any) -> bool:
  return any(type(x) not in _PLAIN for x in tensors)


def _watched(autograd: Autograd, *arguments: Any) -> Any:
  operator = autograd.operator
  named = operator.named(arguments)
  if not all(isinstance(x, torch.Tensor) for x in operator.tensors(named)):
    arguments = tuple(operator.arguments(named, _as_tensors(operator, named)))
  if torch._C._are_functorch_transforms_active():
    return autograd.transform(*arguments)
  return operator.tracked(*arguments)


def _as_tensors(
  operator: torch_op.Operator, named: Mapping[str, Any]
) -> list[Any]:
  """A Python number takes the declared type, or that of a tensor with its attr."""
  pairs = [(arg, x) for arg in operator.traced for x in named[arg.name]]
  tensors = [(arg, x) for arg, x in pairs if isinstance(x, torch.Tensor)]
  dtypes = {arg.type_attr: x.dtype for arg, x in tensors if arg.type_attr}
  device, found = next((x.device for _, x in tensors), None), []
  for arg, value in pairs:
    tensor = value
    if not isinstance(value, torch.Tensor):
      tensor = torch.as_tensor(value, device=device)
      dtype = (
        torch_op.dtype_of(arg.type) if arg.type else dtypes.get(arg.type_attr)
      )
      if (
        dtype
        and not hasattr(value, "dtype")
        and torch.can_cast(tensor.dtype, dtype)
      ):
        tensor = torch.as_tensor(value, dtype=dtype, device=device)
    found.append(tensor)
  return found


def _function(autograd: Autograd) -> Any:
  operator, op = autograd.operator, autograd.operator.op
  scope: dict[str, Any] = {
    "_PLAIN": _PLAIN,
    "_any_requires_grad": torch._C._any_requires_grad,
    "_is_grad_enabled": torch.is_grad_enabled,
    "_record": autograd.record,
    "_any_unusual": _any_unusual,
    "_count_modes": torch._C._len_torch_dispatch_stack,
    "_forward_ad": forward_ad,
    "_is_compiling": torch.compiler.is_dynamo_compiling,
    "_is_tracing": torch._C._is_tracing,
    "_is_transformed": torch._C._are_functorch_transforms_active,
    "_result": functions.result_type(op),
    "_sizes": _sizes,
    "_tracked": operator.tracked,
    "_type": type,
    "_untracked": operator.untracked._op,
    "_watched": functools.partial(_watched, autograd),
  }
  names, lines, unusual, needing = [], [], [], []
  for arg in op.signature.inputs:
    names.append(name := signatures.identifier(arg.name))
    if arg.name in op.constants:
      lines.append(f"{name} = _sizes({name})")
    elif arg.is_list:
      lines.append(f"{name} = [*{name}]")
      unusual.append(f"_any_unusual({name})")
      needing.append(f"_any_requires_grad({name})")
    else:
      unusual.append(f"_type({name}) not in _PLAIN")
      needing.append(f"{name}.requires_grad")
  for attr in map(op.signature.attrs.__getitem__, op.signature.given_attrs):
    names.append(name := signatures.identifier(attr.name))
    for value in attr.default:
      scope[f"_default_{name}"] = (
        list(map(_text, value)) if attr.is_list else _text(value)
      )
      lines.append(f"if {name} is None: {name} = _default_{name}")
    if convert := _converter(attr):
      scope[f"_convert_{name}"] = convert
      lines.append(f"{name} = _convert_{name}({name})")
  source = _SOURCE.format(
    parameters=str(functions.parameters(op))[1:-1],
    conversions="\n  ".join(lines),
    is_unusual=" or ".join(unusual) or "False",
    needs_gradient=" or ".join(needing) or "False",
    arguments=", ".join(names),
    pack="_result(*" if op.signature.outputs[1:] else "(",
  )
  exec(source, scope)
  scope["_function"].operator = operator.tracked
  return scope["_function"]


def module_of(
  code: ctypes.CDLL, adapter: Callable[[str], ctypes.CDLL]
) -> types.ModuleType:
  """Returns a loaded library's functions. `adapter` loads one by its name."""
  if torch.__version__ < _OLDEST:
    raise ImportError(
      f"Portable ops need PyTorch {_OLDEST} or later, and this is {torch.__version__}."
    )
  ops = table.ops_of(code)
  library = torch.library.Library(functions.name_for("torch", ops), "DEF")
  _libraries.append(library)

  def run(op: Op, given: dict[str, Any]) -> list[list[Any]]:
    function = getattr(module, signatures.function_name(op.name))
    result = function(**{signatures.identifier(k): v for k, v in given.items()})
    return operators[op.name].outputs(result)

  def make(op: Op) -> functions.Function:
    obstacle = op.obstacle(allows_dynamic=True)
    if obstacle or not op.entry:
      cause = obstacle or "its library is too old. Rebuild it"
      return functions.refusal(
        NotImplementedError(f"PyTorch cannot run {op.name}, as {cause}.")
      )
    operator = operators[op.name] = torch_op.Operator(
      op, library, adapter("torch")
    )
    autograd = Autograd(operator, gradients.of(op, ops), run)
    library.impl(operator.tracked, autograd.kernel, "Autograd")
    function: functions.Function = _function(autograd)
    return function

  operators: dict[str, torch_op.Operator] = {}
  module = functions.module_of(library.ns, ops, make)
  return module
