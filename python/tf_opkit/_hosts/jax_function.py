"""The JAX function of one portable op."""

import collections
import ctypes
import inspect
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp

from tf_opkit._binary import portable
from tf_opkit._hosts import shapes
from tf_opkit._opdef import attrs, specs
from tf_opkit._standalone import signatures, wire


def _converted(kind: str, value: Any) -> Any:
  if kind == "shape":
    if value is None:
      return None
    return tuple(-1 if x is None else operator.index(x) for x in value)
  if kind == "type":
    return jnp.dtype(value).name
  if kind == "string" and isinstance(value, str | bytes):
    return value.encode() if isinstance(value, str) else value
  if kind == "bool" and isinstance(value, bool | np.bool_):
    return bool(value)
  if kind in ("int", "float") and not isinstance(value, str | bytes):
    return operator.index(value) if kind == "int" else float(value)
  raise TypeError


def _attr_value(attr: attrs.Attr, value: Any) -> Any:
  if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(value)):
    raise TypeError(
      f"{attr.name} is an attr, so it cannot be traced. Name it in jax.jit's "
      "static_argnames, or make it an input of the op"
    )
  try:
    if not attr.is_list:
      return _converted(attr.kind, value)
    if not isinstance(value, str | bytes):
      return [_converted(attr.kind, item) for item in value]
  except TypeError:
    pass
  kind = f"list({attr.kind})" if attr.is_list else attr.kind
  raise TypeError(f"{attr.name} is {value!r}, and must be of the kind {kind}")


def _dtype(name: str, of: str) -> Any:
  if name not in attrs.ELEMENT_TYPES or name[0] == "q" or name == "string":
    raise TypeError(f"{of} is of {name}, which JAX and the op do not both have")
  if jax.dtypes.canonicalize_dtype(dtype := jnp.dtype(name)) != dtype:
    raise TypeError(
      f'{of} is of {name}, so it needs jax.config.update("jax_enable_x64", True)'
    )
  return dtype


def _is_typed(value: Any) -> bool:
  return hasattr(value, "dtype") and not getattr(value, "weak_type", False)


def _infer(
  signature: specs.Signature, given: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
  """Returns the attrs that follow from the inputs, each a list of values."""
  found: dict[str, Any] = {}
  sharing = collections.defaultdict[str, list[Any]](list)
  for arg in signature.inputs:
    values = given[arg.name]
    if arg.type_list_attr:
      types = [jnp.asarray(x).dtype.name for x in values]
      found.setdefault(arg.type_list_attr, types)
    if arg.number_attr:
      found.setdefault(arg.number_attr, len(values))
    if arg.type_attr:
      sharing[arg.type_attr] += values
  for name, values in sharing.items():
    typed = [jnp.result_type(x).name for x in values if _is_typed(x)]
    others = [jnp.result_type(*map(jnp.asarray, values)).name] if values else []
    if not (types := [*typed, *signature.attrs[name].default, *others]):
      raise ValueError(f"no input tells what {name} is")
    found[name] = types[0]
  return found


def _types(arg: specs.Arg, values: Mapping[str, Any]) -> list[Any]:
  names = values.get(arg.type_list_attr)
  if names is None:
    names = [arg.type or values[arg.type_attr]] * values.get(arg.number_attr, 1)
  return [_dtype(name, arg.name) for name in names]


def _arrays(
  arg: specs.Arg, values: Sequence[Any], types: Sequence[Any]
) -> list[Any]:
  if len(values) != len(types):
    raise ValueError(
      f"{arg.name} has {len(values)} arrays, and needs {len(types)}"
    )
  for value, dtype in zip(values, types, strict=True):
    own = jnp.asarray(value).dtype
    # A Python number takes any type of its own kind, or of a wider one.
    if own != dtype and (
      _is_typed(value) or jnp.result_type(own.type(0).item(), dtype) != dtype
    ):
      raise TypeError(f"{arg.name} is of {own}, and must be of {dtype}")
  return list(map(jnp.asarray, values, types))


def _call(
  op: portable.Op, library: ctypes.CDLL, target: str, given: Mapping[str, Any]
) -> list[Any]:
  signature = op.signature
  inputs = {
    arg.name: list(given[arg.name]) if arg.is_list else [given[arg.name]]
    for arg in signature.inputs
  }
  values = _infer(signature, inputs)
  for name, attr in signature.attrs.items():
    if name in given and (given[name] is not None or not attr.default):
      values[name] = _attr_value(attr, given[name])
    elif name not in values:
      values[name] = attr.default[0]
    attr.check(values[name])
  arrays = [
    array
    for arg in signature.inputs
    for array in _arrays(arg, inputs[arg.name], _types(arg, values))
  ]
  types = [_types(arg, values) for arg in signature.outputs]
  flat = list(itertools.chain(*types))
  node = wire.message(
    (
      5,
      wire.message([(1, name), (2, attrs.serialized(attr.kind, values[name]))]),
    )
    for name, attr in signature.attrs.items()
  )
  sizes = shapes.of_outputs(
    library, signature.name, node, [x.shape for x in arrays], len(flat)
  )
  call = jax.ffi.ffi_call(
    target,
    list(map(jax.ShapeDtypeStruct, sizes, flat)),
    vmap_method="broadcast_all" if op.is_elementwise else "sequential",
  )
  results = iter(call(*arrays, node=node, op=f"{signature.name}\0"))
  return [
    [next(results) for _ in each] if arg.is_list else next(results)
    for arg, each in zip(signature.outputs, types, strict=True)
  ]


def make(
  op: portable.Op, library: ctypes.CDLL, target: str
) -> Callable[..., Any]:
  """Returns the function, given the name that JAX has for the library's handler."""
  name, op_def = op.signature.name, wire.Message(op.op_def)
  parameters = inspect.Signature(
    [
      inspect.Parameter(
        x.identifier,
        inspect.Parameter.POSITIONAL_OR_KEYWORD,
        default=None if x.has_default else inspect.Parameter.empty,
      )
      for x in signatures.parameters(op_def)
    ]
  )
  parts = [*(arg.name for arg in op.signature.inputs), *op.signature.attrs]
  in_specs = {signatures.identifier(part): part for part in parts}
  fields = [x.identifier for x in signatures.outputs(op_def)]
  result = signatures.identifier(signatures.raw_name(name))
  outputs = collections.namedtuple(result, fields)  # type: ignore[misc]

  def function(*arguments: Any, **keywords: Any) -> Any:
    if op.obstacle:
      raise NotImplementedError(
        f"JAX cannot run {name}, as {op.obstacle}. Only TensorFlow can."
      )
    try:
      given = parameters.bind(*arguments, **keywords).arguments
      results = _call(
        op, library, target, {in_specs[k]: v for k, v in given.items()}
      )
    except (TypeError, ValueError) as error:
      kind = TypeError if isinstance(error, TypeError) else ValueError
      raise kind(f"{name}: {error}") from None
    return outputs(*results) if results[1:] else results[0]

  function.__name__ = function.__qualname__ = signatures.function_name(name)
  function.__doc__ = signatures.documentation(name, op_def)
  vars(function)["__signature__"] = parameters
  return function
