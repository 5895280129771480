"""What the Python functions of JAX and PyTorch have in common."""

import collections
import contextlib
import functools
import hashlib
import importlib
import inspect
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import attrs, signatures, wire
from .portable_op import Op

Function = Callable[..., Any]


def free_name(wanted: str) -> str:
  """Returns a name that no copy of this file has given out in this process."""
  taken = vars(sys).setdefault("_opkit_names", {})
  names = (f"{wanted}_{n}" if n else wanted for n in itertools.count())
  owner = object()
  return next(name for name in names if taken.setdefault(name, owner) is owner)


def name_for(host: str, ops: Mapping[str, Op]) -> str:
  """Names a library to a host, alike in each process while its ops keep their form."""
  form = [
    (op.signature.serialized("", op.is_stateful), op.gradient, op.constants)
    for _, op in sorted(ops.items())
  ]
  digest = hashlib.sha256(repr(form).encode()).hexdigest()[:12]
  return free_name(f"opkit_{host}_{digest}")


def _converted(kind: str, value: Any, type_name: Callable[[Any], str]) -> Any:
  if kind == "shape":
    if value is None:
      return None
    return tuple(-1 if x is None else operator.index(x) for x in value)
  if kind == "type":
    if (name := type_name(value)) not in attrs.ELEMENT_TYPES:
      raise TypeError
    return name
  if kind == "string" and isinstance(value, str | bytes):
    return value.encode() if isinstance(value, str) else value
  if kind == "bool" and type(value).__name__ in (
    "bool",
    "bool_",
  ):  # Or NumPy's.
    return bool(value)
  if kind in ("int", "float") and not isinstance(value, str | bytes):
    return operator.index(value) if kind == "int" else float(value)
  raise TypeError


def attr_value(
  attr: attrs.Attr, value: Any, type_name: Callable[[Any], str]
) -> Any:
  """Returns a caller's value as attrs.py has them. None asks for any default."""
  if value is None and attr.default:
    return attr.default[0]
  with contextlib.suppress(TypeError):
    if not attr.is_list:
      return _converted(attr.kind, value, type_name)
    if not isinstance(value, str | bytes):
      return [_converted(attr.kind, item, type_name) for item in value]
  kind = f"list({attr.kind})" if attr.is_list else attr.kind
  raise TypeError(f"{attr.name} is {value!r}, and must be of the kind {kind}")


def implied_attrs(op: Op, types: Mapping[str, Sequence[str]]) -> dict[str, Any]:
  """Returns the attrs that follow from the types of each input's tensors."""
  found: dict[str, Any] = {}
  for arg in op.signature.inputs:
    if arg.type_list_attr:
      found.setdefault(arg.type_list_attr, list(types[arg.name]))
    if arg.number_attr:
      found.setdefault(arg.number_attr, len(types[arg.name]))
    if arg.type_attr and types[arg.name]:
      found.setdefault(arg.type_attr, types[arg.name][0])
  for name, attr in op.signature.attrs.items():
    if name not in found and name not in op.signature.given_attrs:
      if not attr.default:
        raise ValueError(f"no input tells what {name} is")
      found[name] = attr.default[0]
  return found


@contextlib.contextmanager
def naming(op: Op) -> Iterator[None]:
  """Puts an op's name before the message of a caller's mistake."""
  try:
    yield
  except (TypeError, ValueError) as error:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    raise kind(f"{op.name}: {error}") from None


def parameters(op: Op) -> inspect.Signature:
  """Returns the signature of an op's function."""
  return inspect.Signature(
    [
      inspect.Parameter(
        x.identifier,
        inspect.Parameter.POSITIONAL_OR_KEYWORD,
        default=None if x.has_default else inspect.Parameter.empty,
      )
      for x in signatures.parameters(wire.Message(op.op_def))
    ]
  )


def result_type(op: Op) -> Any:
  """Returns the named tuple of an op's outputs."""
  fields = [x.identifier for x in signatures.outputs(wire.Message(op.op_def))]
  name = signatures.identifier(signatures.raw_name(op.name))
  return collections.namedtuple(name, fields)


def refusal(error: Exception) -> Function:
  """Returns a function that only raises an error."""

  def refuse(*_: object, **__: object) -> None:
    raise type(error)(*error.args)

  return refuse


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
    function.__module__ = namespace["__name__"]
  namespace["__all__"] = ops.__all__


def module_of(
  name: str, ops: Mapping[str, Op], make: Callable[[Op], Function]
) -> types.ModuleType:
  """Returns a module with a function for each op."""
  defs = {op.name: wire.Message(op.op_def) for op in ops.values()}
  unclear = signatures.ambiguities(defs)  # Only an older build has these.
  members = {}
  for op in ops.values():
    key = signatures.function_name(op.name)
    if key in unclear:
      members[key] = refusal(NameError(f"{unclear[key]}. Rename one."))
    else:
      members[key] = make(op)
    members[key].__name__ = members[key].__qualname__ = key
    members[key].__doc__ = signatures.documentation(op.name, defs[op.name])
  module = types.ModuleType(name)
  vars(module).update(members, __all__=sorted(members))
  return module
