"""Reads the names of functions' parameters from DWARF 4, with binutils."""

import dataclasses
import functools
import re
import struct

from tf_opkit._binary import elf, symbolizer

_ENTRY = re.compile(
  r"(?m)^ <(\d+)><(\w+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)\)"
)
_ATTRIBUTE = re.compile(
  r"DW_AT_(name|abstract_origin|specification|low_pc|ranges) *: (?:\(.*?\): )?<?(\w+)"
)


@dataclasses.dataclass(eq=False)
class _Entry:
  tag: str
  attributes: dict[str, str]
  parent: "_Entry | None"
  children: list["_Entry"] = dataclasses.field(default_factory=list)


class Functions:
  """The functions of a library. Its debug information is read when first needed."""

  def __init__(self, library: elf.Elf) -> None:
    self._library = library

  @functools.cached_property
  def _entries(self) -> dict[int, _Entry]:
    text = symbolizer.tool("readelf", "--debug-dump=info", self._library.path)
    parts, found = iter(_ENTRY.split(text)[1:]), {}
    last: dict[int, _Entry] = {}  # By depth.
    for depth, offset, tag, body in zip(
      parts, parts, parts, parts, strict=True
    ):
      parent = last.get(int(depth) - 1)
      entry = _Entry(tag, dict(_ATTRIBUTE.findall(body)), parent)
      found[int(offset, 16)] = last[int(depth)] = entry
      if parent:
        parent.children.append(entry)
    return found

  @functools.cached_property
  def _functions(self) -> list[_Entry]:
    return [x for x in self._entries.values() if x.tag == "subprogram"]

  def _followed(self, entry: _Entry, *links: str) -> _Entry:
    for link in links:
      if other := self._entries.get(int(entry.attributes.get(link, "0"), 16)):
        return self._followed(other, *links)
    return entry

  def _declaration(self, entry: _Entry) -> _Entry:
    return self._followed(entry, "abstract_origin", "specification")

  def _name(self, entry: _Entry) -> str:
    return self._declaration(entry).attributes.get("name", "")

  def _start(self, function: _Entry) -> int | None:
    if start := function.attributes.get("low_pc"):
      return int(start, 16)
    ranges = self._library.section(".debug_ranges")
    if ranges and (at := function.attributes.get("ranges")):
      # Its cold paths are in a separate range, which is listed last.
      return int(struct.unpack_from("<Q", ranges, int(at, 16))[0])
    return None

  def _parameters(self, function: _Entry) -> tuple[str, ...]:
    children = self._followed(function, "abstract_origin").children
    return tuple(self._name(x) for x in children if x.tag == "formal_parameter")

  def parameters_at(self, address: int) -> tuple[str, ...]:
    """Returns the parameter names of the function at an address, or () if unsure."""
    found = [x for x in self._functions if self._start(x) == address]
    if found and self._name(found[0]) == "_FUN":  # GCC's pointer to a lambda.
      closure = self._declaration(found[0]).parent
      names = [
        self._parameters(x)[1:]
        for x in self._functions
        if self._name(x) == "operator"
        and self._declaration(x).parent is closure
      ]
      return max(names, key=any, default=())
    if not found:
      # GCC gives no address to a function that has the same code as another.
      symbols = symbolizer.tool("nm", "-C", self._library.path)
      wanted = {
        symbolizer.plain(name).rpartition("::")[2]
        for name in re.findall(rf"(?m)^0*{address:x} \w (.*)", symbols)
      }
      found = [x for x in self._functions if self._name(x) in wanted]
    choices = set(filter(any, map(self._parameters, found)))
    return choices.pop() if len(choices) == 1 else ()
