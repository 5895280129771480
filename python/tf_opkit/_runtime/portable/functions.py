"""What the Python functions of JAX and PyTorch have in common."""

import collections
import functools
import importlib
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..opdef import signatures, wire
from .portable_op import Op

_results: dict[tuple[str, ...], Any] = {}

# Each gradient asks for these.
_function_name = functools.cache(signatures.function_name)
_identifier = functools.cache(signatures.identifier)


def argument_names(op: Op) -> list[str]:
  """Returns an op's inputs, and then the attrs that a caller gives."""
  return [*(x.name for x in op.signature.inputs), *op.signature.given_attrs]


def define(op: Op, body: str, scope: dict[str, Any]) -> Any:
  """Returns an op's function. No name of an op's part starts with _, unlike ours.

  Args:
    op: The op.
    body: Its source, in which `{arguments}` stands for `argument_names`.
    scope: Its globals.
  """
  parameters = (
    f"{x.identifier}=None" if x.has_default else x.identifier
    for x in signatures.parameters(wire.Message(op.op_def))
  )
  arguments = ", ".join(map(signatures.identifier, argument_names(op)))
  source = f"def _function({', '.join(parameters)}):\n{body}"
  exec(source.replace("{arguments}", arguments), scope)
  return scope["_function"]


def refusal(kind: type[Exception], message: str) -> Any:
  """Returns a function that only raises an error."""
  scope: dict[str, Any] = {"_error": functools.partial(kind, message)}
  exec("def _function(*_, **__): raise _error()", scope)
  return scope["_function"]


def result_type(host: str, op: Op, register: Callable[[Any, str], None]) -> Any:
  """Returns the named tuple of an op's outputs. `register` lets a host save one."""
  fields = [x.identifier for x in signatures.outputs(wire.Message(op.op_def))]
  if (key := (host, op.name, *fields)) not in _results:
    name = signatures.identifier(signatures.raw_name(op.name))
    _results[key] = collections.namedtuple(name, fields)
    register(_results[key], f"opkit.{op.name}({','.join(fields)})")
  return _results[key]


def outputs(op: Op, result: Any) -> list[list[Any]]:
  """Returns each output in what an op's function gave, as a list of tensors."""
  args = op.signature.outputs
  pairs = zip(args, result if args[1:] else [result], strict=True)
  return [list(each) if arg.is_list else [each] for arg, each in pairs]


def result(op: Op, found: Sequence[Sequence[Any]], pack: Any = tuple) -> Any:
  """Undoes `outputs`. `pack` joins several."""
  pairs = zip(op.signature.outputs, found, strict=True)
  parts = [list(each) if arg.is_list else each[0] for arg, each in pairs]
  return pack(parts) if parts[1:] else parts[0]


def call(
  module: types.ModuleType, op: Op, given: Mapping[str, Any]
) -> list[list[Any]]:
  """Calls an op's function on arguments by name, and returns its `outputs`."""
  function = getattr(module, _function_name(op.name))
  keywords = {_identifier(k): v for k, v in given.items()}
  return outputs(op, function(**keywords))


def back_ends_of(package: str) -> dict[str, Callable[[], types.ModuleType]]:
  """Returns what imports a package's ops for each of Keras's back ends."""
  names = {
    "tensorflow": package,
    "jax": f"{package}.jax",
    "torch": f"{package}.torch",
  }
  return {
    k: functools.partial(importlib.import_module, v) for k, v in names.items()
  }


def export(ops: types.ModuleType, namespace: dict[str, Any]) -> None:
  """Puts a module's functions into another's globals, and has them pickled by that."""
  for name in ops.__all__:
    namespace[name] = function = getattr(ops, name)
    signatures.publish(function, namespace["__name__"], name)
  namespace["__all__"] = ops.__all__


def _become(function: Any, new: Any) -> Any:
  function.__globals__.update(new.__globals__)
  function.__code__, function.__defaults__ = new.__code__, new.__defaults__
  function.__doc__, function.__dict__ = new.__doc__, vars(new)
  return function


def module_of(
  name: str,
  ops: Mapping[str, Op],
  make: Callable[[Op], Any],
  earlier: types.ModuleType | None,
) -> types.ModuleType:
  """Returns a module with a function for each op, and enters it in sys.modules.

  Args:
    name: The module's.
    ops: A library's ops.
    make: Returns a function from `define` or `refusal`.
    earlier: The module of the last build. Its functions change to the new ones.
  """
  defs = {op.name: wire.Message(op.op_def) for op in ops.values()}
  unclear = signatures.ambiguities(defs)  # Only an older build has these.
  members = {}
  for op in ops.values():
    key = signatures.function_name(op.name)
    if key in unclear:
      members[key] = refusal(NameError, f"{unclear[key]}. Rename one.")
    else:
      members[key] = make(op)
    members[key].__doc__ = signatures.documentation(op.name, defs[op.name])
    members[key].__code__ = members[key].__code__.replace(co_name=key)
  for key in earlier.__all__ if earlier else ():
    if key in members:
      members[key] = _become(getattr(earlier, key), members[key])
    else:
      gone = f"The latest build of its library has no {key}."
      _become(getattr(earlier, key), refusal(NameError, gone))
  sys.modules[name] = module = types.ModuleType(name)
  vars(module).update(members, __all__=sorted(members))
  export(module, vars(module))
  return module
