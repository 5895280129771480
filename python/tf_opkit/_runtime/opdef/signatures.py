"""What an op's Python function is called, and what it takes."""

import collections
import keyword
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import wire

# TensorFlow also avoids two words that were keywords in Python 2.
_RESERVED = frozenset([*keyword.kwlist, "exec", "print"])

# By kind of attr, the classes whose values need no conversion.
PLAIN: dict[str, tuple[type, ...]] = {
  "bool": (bool,),
  "float": (float, int),
  "int": (int,),
  "string": (str,),
}

# Field numbers in op_def.proto.
_NAME = 1
_OP_INPUTS, _OP_OUTPUTS, _OP_ATTRS, _OP_SUMMARY, _OP_DESCRIPTION = 2, 3, 4, 5, 6
_ARG_DOC, _ARG_TYPE_ATTR, _ARG_NUMBER_ATTR, _ARG_TYPE_LIST_ATTR = 2, 4, 5, 6
_ATTR_TYPE, _ATTR_DEFAULT, _ATTR_DOC = 2, 3, 4


class Part(NamedTuple):
  """An input, an output or an attr."""

  name: str  # As the OpDef spells it.
  identifier: str  # As Python spells it.
  kind: str  # An attr's type, or else "arg" or "list(arg)".
  doc: str
  has_default: bool = False


def _unreserved(name: str) -> str:
  return f"{name}_" if name in _RESERVED else name


def identifier(name: str) -> str:
  """Returns the parameter for an input or an attr. `name` is the node's."""
  return "name_" if name == "name" else _unreserved(name)


def function_name(op: str) -> str:
  """Returns the name of an op's function."""
  words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^>])(?=[A-Z][a-z])|>", "_", op)
  return _unreserved(words.lower())


def raw_name(op: str) -> str:
  """Returns the name of the function that takes only keywords, as in `tf.raw_ops`."""
  return op.replace(">", "_")


def has_function(op: str) -> bool:
  """Whether an op is for Python to call, and not only for TensorFlow."""
  return not op.startswith("_")


def ops_in(op_list: bytes) -> dict[str, wire.Message]:
  """Returns those OpDefs of a serialized OpList that have a function, by name."""
  ops = {op.text(_NAME): op for op in wire.Message(op_list).messages(1)}
  return {name: op for name, op in ops.items() if has_function(name)}


def _arg(arg: wire.Message, python_name: str) -> Part:
  is_list = arg.text(_ARG_NUMBER_ATTR) or arg.text(_ARG_TYPE_LIST_ATTR)
  kind = "list(arg)" if is_list else "arg"
  return Part(arg.text(_NAME), python_name, kind, arg.text(_ARG_DOC))


def parameters(op: wire.Message) -> list[Part]:
  """Returns the inputs, and then the attrs that those do not imply."""
  inputs = op.messages(_OP_INPUTS)
  implied = {
    arg.text(field)
    for arg in inputs
    for field in (_ARG_TYPE_ATTR, _ARG_NUMBER_ATTR, _ARG_TYPE_LIST_ATTR)
  }
  attrs = [
    Part(
      name,
      identifier(name),
      attr.text(_ATTR_TYPE),
      attr.text(_ATTR_DOC),
      bool(attr.blobs(_ATTR_DEFAULT)),
    )
    for attr in op.messages(_OP_ATTRS)
    if (name := attr.text(_NAME)) not in implied
  ]
  return [
    *(_arg(arg, identifier(arg.text(_NAME))) for arg in inputs),
    *sorted(attrs, key=lambda attr: attr.has_default),
  ]


def outputs(op: wire.Message) -> list[Part]:
  """Returns the fields of the function's result."""
  return [
    _arg(arg, _unreserved(arg.text(_NAME))) for arg in op.messages(_OP_OUTPUTS)
  ]


def documentation(name: str, op: wire.Message) -> str:
  """Returns the text of the docstring for an OpDef."""
  paragraphs = [
    op.text(_OP_SUMMARY) or f"Runs {name}.",
    op.text(_OP_DESCRIPTION),
  ]
  for title, parts in (("Args", parameters(op)), ("Returns", outputs(op))):
    if described := [f"{x.identifier}: {x.doc}" for x in parts if x.doc]:
      paragraphs.append(
        f"{title}:\n" + textwrap.indent("\n".join(described), "  ")
      )
  return "\n\n".join(filter(None, paragraphs))


def _alike(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
  """Given names and their Python names, explains each Python name that is shared."""
  found = collections.defaultdict(list)
  for name, python_name in pairs:
    found[python_name].append(name)
  return {
    python_name: f"{' and '.join(names)} would share the Python name {python_name}"
    for python_name, names in found.items()
    if names[1:]
  }


def ambiguities(ops: dict[str, wire.Message]) -> dict[str, str]:
  """Returns, by function, which ops or arguments would share a Python name."""
  found = _alike(
    (op, name(op)) for op in ops for name in (function_name, raw_name)
  )
  for name, op in ops.items():
    groups: Sequence[list[Part]] = parameters(op), outputs(op)
    for parts in groups:
      for text in _alike((x.name, x.identifier) for x in parts).values():
        message = f"in {name}, {text}"
        found[function_name(name)] = found[raw_name(name)] = message
  return found


def publish(function: Any, module: str, name: str) -> None:
  """Says where a function can be imported from, which is how it is pickled."""
  function.__module__ = module
  function.__name__ = function.__qualname__ = name
  if output := getattr(function, "Output", None):
    output.__module__, output.__qualname__ = module, f"{name}.Output"
