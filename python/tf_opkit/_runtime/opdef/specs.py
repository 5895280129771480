"""Turns the spec strings of a portable op into the OpDef that TensorFlow makes.

Such an op is built, and runs in JAX, where there is no TensorFlow to ask. A test
checks that TensorFlow accepts every spec that this does, and reads it the same way.
"""

import codecs
import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import attrs, wire

_QUANTIZED = ["qint8", "quint8", "qint32", "qint16", "quint16"]
_NUMBERS = [
  name for name in attrs.ELEMENT_TYPES if name not in ("string", "bool")
]
_REALS = [x for x in _NUMBERS if x not in _QUANTIZED and "complex" not in x]
_FAMILIES = {
  "numbertype": _NUMBERS,
  "numerictype": _NUMBERS,
  "quantizedtype": _QUANTIZED,
  "realnumbertype": _REALS,
  "realnumerictype": _REALS,
}
_ALIASES = {"float": "float32", "double": "float64", "half": "float16"}
_SHORT = {long: short for short, long in _ALIASES.items()}
_ENUMS = {f"DT_{_SHORT.get(x, x).upper()}": x for x in attrs.ELEMENT_TYPES}
_BOOLS = {"true": True, "True": True, "false": False, "False": False}

_TEXT = r""" "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' """
_ESCAPE = (
  r"""\\(?:[abfnrtv\\'"]|[0-3]?[0-7]{1,2}|x[\da-fA-F]{2}(?![\da-fA-F]))"""
)
_ITEM = rf"{_TEXT} | \{{ (?:[^{{}}] | \{{[^{{}}]*\}})* \}} | [\w.+-]+"
_ATTR = rf"""
  (?P<name>[a-zA-Z]\w*) \s*:\s* (?P<list>list\s*\(\s*)?
  (?: (?P<kind>[a-z]+) | \{{ (?P<set>(?:{_TEXT} | [^}}"'])*) \}} ) \s* (?(list)\)\s*)
  (?: >=\s* (?P<minimum>-?\d{{1,18}}) \s* )? (?: =\s* (?P<default>.*?) \s* )?"""
_ARG = r"([a-z][a-z\d_]*) \s*:\s* (?:([a-zA-Z]\w*) \s*\*\s*)? ([a-zA-Z]\w*) \s*"
_DIM = r"dim \s*:?\s* \{ \s* size \s*:\s* (-1|0|[1-9]\d{0,8}) \s* \} \s*"

_EXAMPLES = {
  "bool": "true",
  "float": "0.5",
  "int": "3",
  "shape": "{ dim { size: 2 } }",
  "string": "'text'",
  "type": "DT_FLOAT",
}


def _match(pattern: str, text: str) -> re.Match[str] | None:
  return re.fullmatch(pattern, text, re.VERBOSE | re.ASCII | re.DOTALL)


def _items(text: str) -> list[str]:
  if not _match(rf"\s* (?:(?:{_ITEM}) \s* (?:,\s* (?:{_ITEM}) \s*)*)?", text):
    raise ValueError(f"cannot read the list {text.strip()}")
  return re.findall(_ITEM, text, re.VERBOSE | re.ASCII)


def _value(kind: str, text: str) -> Any:
  """Reads one value in protobuf's text format."""
  if kind == "string" and _match(_TEXT, text):
    if "\\" not in re.sub(_ESCAPE, "", text):
      return codecs.escape_decode(text[1:-1].encode())[0]
  elif kind == "int" and _match(r"-?(0|[1-9]\d*)", text):
    return int(text)
  elif kind == "float":
    number = r"(?:0|[1-9]\d*)(?:\.\d*)? | \.\d+"
    if _match(rf"-?(?:{number})(?:[eE][+-]?\d+)? | -?inf", text):
      return float(text)
  elif kind == "bool" and text in _BOOLS:
    return _BOOLS[text]
  elif kind == "type" and text in _ENUMS:
    return _ENUMS[text]
  elif kind == "shape":
    if _match(r"\{ \s* unknown_rank \s*:\s* true \s* \}", text):
      return None
    if _match(rf"\{{ \s* (?:{_DIM})* \}}", text):
      return tuple(map(int, re.findall(_DIM, text, re.VERBOSE)))
  raise ValueError(
    f"{text!r} is no {kind}. Write one such as {_EXAMPLES[kind]}"
  )


def _types(word: str) -> list[str]:
  if word in _FAMILIES:
    return _FAMILIES[word]
  if (name := _ALIASES.get(word, word)) not in attrs.ELEMENT_TYPES:
    raise ValueError(f"{word} is no type that a portable op can have")
  return [name]


def _attr(spec: str) -> attrs.Attr:
  if not (found := _match(_ATTR, spec)):
    raise ValueError(
      'it must read like "k: int >= 1 = 3" or "T: {float, half}"'
    )
  kind, allowed = found["kind"], list[Any]()
  if kind not in _EXAMPLES:
    words = [kind] if kind in _FAMILIES else _items(found["set"] or "")
    if not words:
      raise ValueError(
        f"its kind must be a set or one of {', '.join(_EXAMPLES)}"
      )
    if words[0][0] in "'\"":
      kind, allowed = "string", [_value("string", word) for word in words]
    else:
      kind, allowed = "type", [x for word in words for x in _types(word)]
  minimum = int(found["minimum"]) if found["minimum"] else None
  if minimum is not None and (minimum < 0 if found["list"] else kind != "int"):
    raise ValueError("only an int, or the length of a list, has such a minimum")
  attr = attrs.Attr(found["name"], kind, bool(found["list"]), allowed, minimum)
  if (text := found["default"]) is None:
    return attr
  if not attr.is_list:
    return dataclasses.replace(attr, default=[_value(kind, text)])
  if text[:1] + text[-1:] != "[]":
    raise ValueError("the default of a list goes in [brackets]")
  values = [_value(kind, item) for item in _items(text[1:-1])]
  return dataclasses.replace(attr, default=[values])


@dataclasses.dataclass(frozen=True)
class Arg:
  """An input or an output. The fields are those of an ArgDef."""

  name: str
  type: str = ""
  type_attr: str = ""
  number_attr: str = ""
  type_list_attr: str = ""

  @property
  def is_list(self) -> bool:
    """Whether it is a list of tensors."""
    return bool(self.number_attr or self.type_list_attr)

  def types(self, values: Mapping[str, Any]) -> list[str]:
    """Names the type of each of its tensors, given the attrs' values."""
    if self.type_list_attr:
      return list(values[self.type_list_attr])
    length: int = values.get(self.number_attr, 1)
    return [self.type or values[self.type_attr]] * length

  def serialized(self, doc: str) -> bytes:
    """Returns its ArgDef."""
    fields = [self.name, doc, self.type and attrs.type_number(self.type)]
    fields += [self.type_attr, self.number_attr, self.type_list_attr]
    return wire.message((i, x) for i, x in enumerate(fields, 1) if x)


def _arg(spec: str, known: dict[str, attrs.Attr]) -> Arg:
  """Reads a spec whose attrs the header has found, and sets their minimums."""
  if not (found := _match(_ARG, spec)):
    raise ValueError('it must read like "x: T", with the name in lower case')
  name, count, word = found.groups("")
  if _ALIASES.get(word, word) in attrs.ELEMENT_TYPES:
    arg = Arg(name, _types(word)[0], number_attr=count)
  elif not known[word].is_list:
    arg = Arg(name, type_attr=word, number_attr=count)
  elif count:
    raise ValueError(f"{word} is a list, and so gives the length too")
  else:
    arg = Arg(name, type_list_attr=word)
  if length := count or arg.type_list_attr:
    if (minimum := known[length].minimum) is None:
      known[length] = dataclasses.replace(known[length], minimum=1)
    elif minimum < 0:
      raise ValueError(f"{length} is a length, and so must be >= 0")
  return arg


@dataclasses.dataclass(frozen=True)
class Signature:
  """An op's name, inputs, outputs and attrs."""

  name: str
  inputs: Sequence[Arg]
  outputs: Sequence[Arg]
  attrs: Mapping[str, attrs.Attr]

  @functools.cached_property
  def given_attrs(self) -> list[str]:
    """The attrs that a caller gives, as no input implies them."""
    implied = {
      name
      for arg in self.inputs
      for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)
    }
    return [name for name in self.attrs if name not in implied]

  def node_def(self, values: Mapping[str, Any]) -> bytes:
    """Returns a NodeDef that has only those attrs."""
    return wire.message(
      (
        5,
        wire.message([(1, name), (2, attrs.serialized(x.kind, values[name]))]),
      )
      for name, x in self.attrs.items()
      if name in values
    )

  def serialized(self, doc: str, is_stateful: bool) -> bytes:
    """Returns its OpDef, given the text of its Doc()."""
    text, *named = re.split(r"(?m)^(\w+) *:", doc.strip())
    summary, _, description = text.partition("\n")
    docs = {
      name: re.sub(r"\n +", "\n", text.strip())
      for name, text in zip(named[::2], named[1::2], strict=True)
    }
    fields: list[tuple[int, wire.Value]] = [(1, self.name)]
    groups: list[Iterable[Arg | attrs.Attr]] = [
      self.inputs,
      self.outputs,
      self.attrs.values(),
    ]
    for field, parts in enumerate(groups, 2):
      fields += [(field, x.serialized(docs.pop(x.name, ""))) for x in parts]
    if docs:
      raise ValueError(
        f"a line of its Doc() starts with {next(iter(docs))}:, which names no "
        "input, output or attr"
      )
    fields += [(5, summary.strip()), (6, description.strip())]
    return wire.message(x for x in [*fields, (17, is_stateful)] if x[1])


def parse(
  name: str,
  inputs: Iterable[str],
  outputs: Iterable[str],
  attr_specs: Iterable[str],
) -> Signature:
  """Returns what an op's specs say, or raises ValueError."""
  if not _match(r"[A-Z]\w*(>[A-Z]\w*)*", name):
    raise ValueError("its name must be CamelCase, as in SoftClip")
  known: dict[str, attrs.Attr] = {}
  names: list[str] = []
  args: tuple[list[Arg], list[Arg]] = [], []
  try:
    for spec in attr_specs:
      attr = _attr(spec)
      if attr.name in _ALIASES or attr.name in attrs.TYPE_NAMES:
        raise ValueError("its name is that of a type")
      names.append(attr.name)
      known[attr.name] = attr
    for found, specs in zip(args, (inputs, outputs), strict=True):
      for spec in specs:
        found.append(_arg(spec, known))
        names.append(found[-1].name)
  except ValueError as error:
    raise ValueError(f'in "{spec}", {error}') from None
  if repeated := [x for x in names if names.count(x) > 1]:
    raise ValueError(f"it has two inputs, outputs or attrs named {repeated[0]}")
  for attr in known.values():
    for default in attr.default:
      attr.check(default)
  return Signature(name, *args, known)
