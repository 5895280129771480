"""PyTorch as a host: the Python function of each op."""

import contextlib
import ctypes
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.autograd import forward_ad

from ..opdef import signatures
from ..portable import batches, functions, gradients, identity, table
from ..portable.portable_op import Op
from . import torch_arguments, torch_eager, torch_op, torch_schema
from .torch_autograd import Autograd

_OLDEST = "2.10"  # Its stable ABI has lists, strings and threads.

# A call that nothing watches goes straight to the kernel. torch.compile reads this too.
_BODY = """
  {conversions}
  if _is_compiling():
    if {is_unusual} or _is_autocasting():
      return _finished(_tracked(*_prepared([{{arguments}}])))
    return {pack}_tracked({{arguments}}))
  if {is_unusual} or _forward_ad._current_level >= 0 or _is_transformed() \\
      or _count_modes() or _is_tracing():
    return _finished(_watched({{arguments}}))
  try:
    if not (({needs_gradient}) and _is_grad_enabled()):
      return {pack}_untracked({{arguments}}))
    if not _is_autocasting():
      return {pack}{record})
  except _RuntimeError:
    _check({{arguments}})
    raise
  return _finished(_watched({{arguments}}))
"""
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_LISTS = (list, tuple)


class _Served:
  """One schema of an op in PyTorch, and what the op's latest build declares."""

  autograd: Autograd
  inputs: torch_arguments.Inputs

  def __init__(self, operator: torch_op.Operator) -> None:
    self.operator = operator
    library = torch_op.library_of(operator.tracked.namespace)
    library.impl(
      operator.tracked, lambda *x: self.autograd.kernel(*x), "Autograd"
    )
    # `tracked` is left free for a rule from torch.library.register_autocast.
    for key in "AutocastCPU", "AutocastCUDA":
      library.impl(operator.untracked, self.watched, key)

  def watched(self, *given: Any) -> Any:
    """Calls the operator in any of PyTorch's modes, on values of any kind."""
    prepared = self.inputs.prepared(self.operator.completed(given))
    return self.operator.call(*prepared)


_served: dict[str, dict[str, _Served]] = {}  # By op, and then by schema.
_names: dict[str, set[str]] = {}  # Of the ops that each library has had.


def _any_unusual(tensors: Any) -> bool:
  return (
    type(tensors) not in _LISTS
    or not tensors
    or any(type(x) not in _PLAIN for x in tensors)
  )


def _finished(
  result: Any, lists: list[bool], has_inputs: bool, found: Any
) -> Any:
  """Names several outputs. With no input, they go to the default device."""
  parts = [found[i] for i in range(len(lists))] if lists[1:] else [found]
  if not has_inputs and not isinstance(found, torch.fx.Proxy):
    device = torch.empty(0).device
    parts = [
      [x.to(device) for x in part] if is_list else part.to(device)
      for part, is_list in zip(parts, lists, strict=True)
    ]
  return result(*parts) if lists[1:] else parts[0]


def _let_export(result: Any, name: str) -> None:
  with contextlib.suppress(AttributeError):  # There is no public way.
    torch.utils._pytree._register_namedtuple(result, serialized_type_name=name)


def _function(served: _Served, function_of: Callable[[Op], Any]) -> Any:
  operator, op = served.operator, served.operator.op
  result = functions.result_type("torch", op, _let_export)
  lists = [arg.is_list for arg in op.signature.outputs]
  scope: dict[str, Any] = {
    "_PLAIN": _PLAIN,
    "_RuntimeError": RuntimeError,
    "_any_requires_grad": torch._C._any_requires_grad,
    "_any_unusual": _any_unusual,
    "_check": operator.check,
    "_count_modes": torch._C._len_torch_dispatch_stack,
    "_finished": functools.partial(
      _finished, result, lists, bool(operator.traced)
    ),
    "_forward_ad": forward_ad,
    "_is_autocasting": torch._C._is_any_autocast_enabled,
    "_is_compiling": torch.compiler.is_dynamo_compiling,
    "_is_grad_enabled": torch.is_grad_enabled,
    "_is_tracing": torch._C._is_tracing,
    "_is_transformed": torch._C._are_functorch_transforms_active,
    "_int": int,
    "_list": list,
    "_prepared": served.inputs.prepared,
    "_result": result,
    "_tracked": operator.tracked,
    "_type": type,
    "_untracked": operator.untracked._op,
    "_watched": served.watched,
  }
  lines, unusual, needing = [], [], []
  for arg in operator.traced:
    name = signatures.identifier(arg.name)
    if arg.is_list:
      lines.append(f"if _type({name}) in _LISTS: {name} = _list({name})")
      unusual.append(f"_any_unusual({name})")
      needing.append(f"_any_requires_grad({name})")
    else:
      unusual.append(f"_type({name}) not in _PLAIN")
      needing.append(f"{name}.requires_grad")
  for part in *op.constants, *op.signature.given_attrs:
    name, attr = signatures.identifier(part), op.signature.attrs.get(part)
    scope[f"_convert_{name}"] = convert = torch_arguments.converter(op, part)
    line = f"{name} = _convert_{name}({name})"
    if attr and not attr.is_list and attr.kind in signatures.PLAIN:
      scope[f"_plain_{name}"] = signatures.PLAIN[attr.kind]
      line = f"if _type({name}) not in _plain_{name}: {line}"
    elif op.constants.get(part) == 0:
      line = f"if _type({name}) is not _int: {line}"
    if attr and attr.default:
      scope[f"_default_{name}"] = convert(None)
      lines.append(f"if {name} is None: {name} = _default_{name}")
      line = f"el{line}" if line.startswith("if ") else f"else: {line}"
    lines.append(line)
  record, names = torch_eager.recording(served.autograd, function_of)
  body = _BODY.format(
    record=record,
    conversions="\n  ".join(lines),
    is_unusual=" or ".join(unusual) or "True",
    needs_gradient=" or ".join(needing) or "False",
    pack="_result(*" if lists[1:] else "(",
  )
  function = functions.define(op, body, scope | names | {"_LISTS": _LISTS})
  function.operator, function.Output = operator.tracked, result
  return function


def _serve_old_exports(namespace: str, operator: torch_op.Operator) -> None:
  name = signatures.raw_name(operator.op.name)
  if not hasattr(getattr(torch.ops, namespace), name):
    torch_op.library_of(namespace).define(name + torch_schema.text(operator.op))
    torch_op.library_of(namespace).impl(
      name, operator.tracked, "CompositeImplicitAutograd"
    )


def _module_of(
  build: identity.Build,
  ops: Mapping[str, Op],
  adapter: Callable[[str], ctypes.CDLL],
  earlier: types.ModuleType | None,
) -> types.ModuleType:
  old = identity.name_in_old_exports("torch", ops)

  def run(op: Op, given: dict[str, Any]) -> list[list[Any]]:
    return functions.call(module, op, given)

  def function_of(op: Op) -> Any:
    return getattr(module, signatures.function_name(op.name))

  def make(op: Op) -> Any:
    if cause := op.obstacle(allows_dynamic=True) or op.entry.obstacle:
      message = f"PyTorch cannot run {op.name}, as {cause}."
      return functions.refusal(NotImplementedError, message)
    # A graph that was traced under vmap relies on the batch's declaration too.
    schema = f"{torch_schema.text(op)} {op.is_elementwise} {batches.text(op)}"
    schemas = _served.setdefault(op.name, {})
    if served := schemas.get(schema):
      served.operator.replace(op, build.digest)
    else:
      served = schemas[schema] = _Served(
        torch_op.Operator(op, build.digest, adapter("torch"), len(schemas))
      )
    served.autograd = Autograd(served.operator, gradients.of(op, ops), run)
    served.inputs = torch_arguments.Inputs(op)
    if old:
      _serve_old_exports(old, served.operator)
    return _function(served, function_of)

  module = functions.module_of(build.module, ops, make, earlier)
  (names := _names.setdefault(build.library, set())).update(ops)
  for name in names:
    for served in _served.get(name, {}).values():
      if served.operator.op is not ops.get(name):
        served.operator.replace(None, build.digest)
  if earlier:
    torch.compiler.reset()  # It holds what the last build's declarations said.
  return module


def module_of(
  code: ctypes.CDLL,
  adapter: Callable[[str], ctypes.CDLL],
  build: identity.Build,
) -> types.ModuleType:
  """Returns a loaded library's functions. `adapter` loads one by its name."""
  if torch.__version__ < _OLDEST:
    raise ImportError(
      f"Portable ops need PyTorch {_OLDEST} or later, and this is {torch.__version__}."
    )
  ops = table.ops_of(code)
  make = functools.partial(_module_of, build, ops, adapter)
  return identity.load("torch", build, ops, make)
