"""Reads PTX.

An unrecognized operand becomes `Unknown`, so that only a kernel which reaches that
instruction fails, and not the whole source.
"""

import codecs
import functools
import math
import os
import re
import struct

from tf_opkit._toolchain.ptx import syntax

_NAME = r"[A-Za-z_$%][\w$]*"
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LINKAGE = r"(?:\.(?:visible|weak|extern|common)\s+)*"
_STATEMENT = re.compile(
  rf"""\s*(?:
    \.loc\s+(?P<location>\d+\s+\d+[^\n]*)\n
  | (?P<open>\{{) | (?P<close>\}}) | (?P<end>\Z)
  | (?P<label>{_NAME})\s*:(?!:)(?:\s*\.branchtargets(?P<targets>[^;]*);)?
  | (?:@(?P<guard>!?\s*{_NAME})\s+)?(?P<opcode>[a-z][\w.:]*)(?P<operands>[^;]*);
  | \.file\s+(?P<file>\d+)\s+(?P<path>{_STRING})[^\n]*
  | \.target\s+sm_(?P<target>\d+)[^\n]*
  | \.(?:version|address_size)[^\n]* | \.section\s[^}}]*\}}
  | {_LINKAGE}\.(?P<kind>entry|func)\b(?P<head>[^;{{]*)(?P<after>[;{{])
  | (?P<directive>\.[^;]*); | ;
  )""",
  re.VERBOSE,
)
_HEAD = re.compile(
  rf"\s*(?:\(([^)]*)\))?\s*({_NAME})\s*(?:\(([^)]*)\))?(.*)", re.DOTALL
)
_DECLARATION = re.compile(
  rf"\s*({_LINKAGE})\.(reg|param|local|shared|global|const)\b"
  r"((?:\s*\.align\s+\d+|\s*\.attribute\([^)]*\)|\s*\.\w+)+)([^=]*)(?:=(.*))?",
  re.DOTALL,
)
_TYPE = re.compile(r"\.(pred|(?:[bsuf]|bf)\d+(?:x2)?)\b")
_INTEGER = re.compile(r"([+-]?)(0[xX][\da-fA-F]+|0[bB][01]+|\d+)[uU]?")
_DECIMAL = re.compile(r"[+-]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][+-]?\d+)?")
_SYMBOL = re.compile(rf"(!?)({_NAME}(?:\.\w+)?)(?:\+?(-\w+)|\+(\w+))?")
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,]+")


class PtxError(ValueError):
  """The text is not PTX."""


def _integer(text: str) -> int | None:
  if text == "WARP_SZ":
    return 32
  if not (found := _INTEGER.fullmatch(text)):
    return None
  sign, digits = found.groups()
  return int(sign + digits, 8 if re.fullmatch("0[0-7]+", digits) else 0)


@functools.lru_cache(maxsize=1 << 16)
def _scalar(text: str) -> syntax.Scalar:
  if (number := _integer(text)) is not None:
    return number
  if re.fullmatch(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", text):
    return syntax.Float(int(text[2:], 16), len(text[2:]) // 2)
  if _DECIMAL.fullmatch(text):
    return syntax.Float(struct.unpack("Q", struct.pack("d", float(text)))[0], 8)
  if found := _SYMBOL.fullmatch(text):
    if (offset := _integer(found[3] or found[4] or "0")) is not None:
      return syntax.Name(found[2], offset, negated=bool(found[1]))
  elif text.startswith("[") and text.endswith("]"):
    inner = _scalar(text[1:-1])
    if isinstance(inner, int):
      return syntax.Address(inner)
    if isinstance(inner, syntax.Name):
      return syntax.Address(syntax.Name(inner.text), inner.offset)
  return syntax.Unknown(text)


def _operand(text: str) -> syntax.Operand:
  if text[0] in "{(":
    return tuple(map(_scalar, filter(None, text[1:-1].split(","))))
  return tuple(map(_scalar, text.split("|"))) if "|" in text else _scalar(text)


def _variables(text: str) -> list[syntax.Variable]:
  """Returns what a directive declares, which is nothing for most directives."""
  found = _DECLARATION.fullmatch(text)
  if not (found and (element := _TYPE.search(found[3]))):
    return []
  linkage, space, qualifiers, names, initializer = found.groups()
  alignment = re.search(r"\.align\s+(\d+)", qualifiers)
  vector = re.search(r"\.v(\d)\b", qualifiers)
  # In the simulator, generic and global addresses are the same.
  items = re.sub(r"generic\(([^()]*)\)|[\s{}]", r"\1", initializer or "")
  values = tuple(map(_scalar, filter(None, items.split(","))))
  variables = []
  for name, rest in re.findall(rf"({_NAME})([^,]*)", names):
    lengths = [int(n or 0) for n in re.findall(r"[<\[]\s*(\d*)", rest)]
    length = math.prod(lengths) * (int(vector[1]) if vector else 1)
    variables.append(
      syntax.Variable(
        name,
        space,
        element[1],
        length or len(values),
        int(alignment[1]) if alignment else 0,
        is_range="<" in rest,
        is_extern="extern" in linkage,
        values=values,
      )
    )
  return variables


def _function(kind: str, head: str, has_body: bool) -> syntax.Function:
  if not (found := _HEAD.fullmatch(head)):
    raise PtxError(f"A function has no name: {head.strip()[:80]!r}")
  results, parameters = (
    tuple(v for item in (text or "").split(",") for v in _variables(item))
    for text in (found[1], found[3])
  )
  bounds = re.search(r"\.(?:max|req)ntid([\d\s,]+)", found[4])
  return syntax.Function(
    found[2],
    kind == "entry",
    parameters,
    results,
    syntax.Scope([]) if has_body else None,
    math.prod(map(int, re.findall(r"\d+", bounds[1]))) if bounds else 0,
  )


class _Locations:
  """Tracks `.loc` directives, which refer to a caller by an earlier `.loc`."""

  def __init__(self) -> None:
    self.current: syntax.Location | None = None
    self._at: dict[tuple[str, ...], syntax.Location] = {}

  def move(self, text: str) -> None:
    """Processes the arguments of a `.loc`."""
    position = tuple(text.partition(",")[0].split())
    outer = tuple(text.partition("inlined_at")[2].split())
    caller = self._at.get(outer)
    if outer and not caller:
      caller = syntax.Location(int(outer[0]), int(outer[1]))
    self.current = syntax.Location(int(position[0]), int(position[1]), caller)
    self._at[position] = self.current


def _path(literal: str) -> str:
  return os.fsdecode(codecs.escape_decode(os.fsencode(literal[1:-1]))[0])


def parse(text: str) -> syntax.Module:
  """Returns the module of a PTX file's text, or raises PtxError."""
  text = _COMMENT.sub(lambda found: found[1] or " ", text)
  target, position, locations = 0, 0, _Locations()
  variables: list[syntax.Variable] = []
  functions: dict[str, syntax.Function] = {}
  files: dict[int, str] = {}
  scopes: list[syntax.Scope] = []
  while (found := _STATEMENT.match(text, position)) and found["end"] is None:
    if found["location"]:
      locations.move(found["location"])
    elif found["directive"]:
      declared = _variables(found["directive"])
      (scopes[-1].statements if scopes else variables).extend(declared)
    elif found["file"]:
      files[int(found["file"])] = _path(found["path"])
    elif found["target"]:
      target = int(found["target"])
    elif found["kind"]:
      function = _function(found["kind"], found["head"], found["after"] == "{")
      if function.body or function.name not in functions:
        functions[function.name] = function
      scopes, locations = [function.body] if function.body else [], _Locations()
    elif found.lastgroup and not scopes:
      break
    elif found["opcode"]:
      guard = found["guard"] and _scalar("".join(found["guard"].split()))
      operands = _OPERAND.findall("".join(found["operands"].split()))
      scopes[-1].statements.append(
        syntax.Instruction(
          found["opcode"],
          tuple(map(_operand, operands)),
          guard if isinstance(guard, syntax.Name) else None,
          locations.current,
        )
      )
    elif found["label"]:
      targets = tuple(re.findall(_NAME, found["targets"] or ""))
      scopes[-1].statements.append(syntax.Label(found["label"], targets))
    elif found["open"]:
      scopes[-1].statements.append(inner := syntax.Scope([]))
      scopes.append(inner)
    elif found["close"]:
      scopes.pop()
    position = found.end()
  if rest := text[position:].strip():
    raise PtxError(f"This is not a PTX statement: {rest[:80]!r}")
  if scopes:
    raise PtxError("The text ends inside a function.")
  return syntax.Module(target, variables, functions, files)
