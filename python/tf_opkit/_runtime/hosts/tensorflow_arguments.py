"""Makes a portable op accept the same arguments in TensorFlow as in other hosts."""

import functools
from typing import Any

import tensorflow as tf

from ..opdef import attrs, specs
from ..portable import arguments
from ..portable.portable_op import Op

_HOST = arguments.Host((tf.Tensor, tf.Variable), lambda x: tf.as_dtype(x).name)


def _given(kind: str, item: Any) -> Any:
  """Returns one value of an attr as TensorFlow takes it."""
  if kind == "shape":
    return tf.TensorShape(item and [None if x == -1 else x for x in item])
  return tf.as_dtype(item) if kind == "type" else item


def _attr(op: str, declared: attrs.Attr, value: Any) -> Any:
  value = arguments.attr(op, declared, _HOST, value)
  if declared.is_list:
    return [_given(declared.kind, item) for item in value]
  return _given(declared.kind, value)


def _operands(op: Op, arg: specs.Arg, value: Any) -> list[arguments.Operand]:
  items = arguments.listed(op.name, arg, value)
  if not all(isinstance(x, _HOST.tensors) for x in items):
    raise LookupError  # TensorFlow has its own rules for converting it.
  return [arguments.Operand(x.dtype.base_dtype.name) for x in items]


def _explain(op: Op, given: dict[str, Any]) -> str:
  args = [x for x in op.signature.inputs if x.name not in op.constants]
  declared = op.signature.attrs
  try:
    for arg in args:
      arguments.listed(op.name, arg, given[arg.name])
    values = {
      name: arguments.attr(op.name, declared[name], _HOST, given[name])
      for name in op.signature.given_attrs
    }
    types = {arg.name: _operands(op, arg, given[arg.name]) for arg in args}
    with arguments.naming(op):
      arguments.attr_values(op, types, values)
  except (TypeError, ValueError) as error:
    return str(error)
  except LookupError:
    pass
  return ""


def serve(op: Op, function: Any) -> None:
  """Gives a function from wrappers.py these checks. Leaves any other function alone."""
  if call := getattr(function, "_opkit_call", None):
    call.explain = functools.partial(_explain, op)
    for arg in (x for x in op.signature.inputs if x.is_list):
      call.converters[arg.name] = functools.partial(
        arguments.listed, op.name, arg
      )
    for name in op.signature.given_attrs:
      declared = op.signature.attrs[name]
      call.converters[name] = functools.partial(_attr, op.name, declared)
