"""Reads a loop's instructions, for x86-64 and AArch64, with binutils."""

import collections
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tf_opkit._binary import symbolizer

_BLOCK = 1 << 15  # Bytes. No loop is longer.
_LINE = re.compile(r"(?m)^ *([0-9a-f]+):\t(?:(?:bnd|notrack) )?(\S+) *\t?(.*)")
_BRANCH = re.compile(r"j\w+|b|br|b\.\w+|[ct]bn?z")
_ENDS = re.compile(r"jmpq?|retq?|ud2|br?")
_SCALAR = re.compile(
  r"v?(add|sub|mul|div|sqrt|max|min|u?comi|fn?m(add|sub)\d+|cvt\w*|round|rndscale)"
  r"s[sdh][lq]? |f(?!mov)\w+ [hsd]\d"
)
_VECTOR = re.compile(
  r"v?(add|sub|mul|div|sqrt|max|min|cmp\w*|fn?m(add|sub)\d+|cvt\w*)p[sdh]\w? "
  r"|v?p(add|sub|mul|max|min|cmp|ack|sll|sr[al])|v?mov(up|dqu)\w+ %.*\)"
  r"|.*%[yz]mm|(?!mov|dup).*\b[vz]\d+\.\d*[bhsd],|st[rp] q"
)
_ATOMIC = re.compile(r"lock |(lda?xr|cas|ldadd)\w* |bl .*<__aarch64_(cas|ldadd)")
_COMBINES = re.compile(r"v?(add|sub|max|min|fmadd231)s[sd]|f(add|sub|max|min)(nm)?")
_MOVES = re.compile(r"v?mov(s[sd]|ap[sd]|[dq])|fmov|mov|ldr|str")
# Floating-point registers, and the stack's slots.
_PLACE = re.compile(r"%xmm\d+|\S*\(%r[sb]p\)|(?<=\b[hsdv])\d+\b|\[sp[^]]*\]")


class Instruction(NamedTuple):
  """An instruction, as objdump spells it."""

  address: int
  name: str
  operands: str

  def matches(self, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.match(f"{self.name} {self.operands}"))

  @property
  def callee(self) -> str:
    """For a call, the function's name, or "a function pointer". Otherwise ""."""
    if not re.fullmatch(r"callq?|blr?", self.name):
      return ""
    found = re.search(r"<([^+].*?)(@[^@]*)?>$", self.operands)
    return symbolizer.plain(found[1]) if found else "a function pointer"

  @property
  def flow(self) -> tuple[list[str], str]:
    """The `_PLACE`s that it reads, and the one that it writes or ""."""
    parts = re.split(r", ?(?![^([]*[])])", self.operands.partition("#  ")[0])
    places = [found[0] if (found := _PLACE.search(x)) else "" for x in parts]
    is_x86 = "%" in self.operands
    target = places.pop(-1 if is_x86 or self.name == "str" else 0)
    # SSE's instructions have two operands, and AVX's multiply-add reads its third.
    if is_x86 and _COMBINES.fullmatch(self.name):
      places += [target] * (len(places) == 1)
      places = [target] if "fmadd" in self.name else places
    return places, target


class Loop(tuple[Instruction, ...]):
  """The instructions of one way round a loop, in order."""

  @property
  def is_scalar(self) -> bool:
    """Whether it mostly works on one element at a time."""
    scalar, vector = (
      sum(x.matches(kind) for x in self) for kind in (_SCALAR, _VECTOR)
    )
    return scalar >= vector

  @property
  def uses_avx(self) -> bool:
    """Whether it was compiled for more than the oldest x86-64."""
    return any(x.name.startswith("v") for x in self)

  @property
  def atomic(self) -> Instruction | None:
    """An atomic instruction of its, if any."""
    return next((x for x in self if x.matches(_ATOMIC)), None)

  @property
  def reduction(self) -> Instruction | None:
    """A scalar addition, maximum or minimum whose result the next round builds on."""
    # By place, the places whose first values it combines, and the step that did.
    holds: dict[str, dict[str, Instruction | None]] = {}
    for step in self:
      sources, target = step.flow
      origins = [holds.get(x, {x: None}) for x in sources if x]
      if step.callee:
        holds |= {"%xmm0": {}, "0": {}}
      elif _COMBINES.fullmatch(step.name):
        holds[target] = {x: step for each in origins for x in each}
      elif _MOVES.fullmatch(step.name) and origins:
        holds[target] = origins[0]
      elif not re.search("comis|fcmp", step.name):
        holds[target] = {}
    return next(filter(None, (x.get(place) for place, x in holds.items())), None)


def parse(text: str) -> list[Instruction]:
  """Reads objdump's output."""
  return [
    Instruction(int(address, 16), name, operands.strip())
    for address, name, operands in _LINE.findall(text)
  ]


def loop_at(code: Sequence[Instruction], start: int) -> Loop:
  """Returns the shortest way from an instruction back to it, which may be empty."""
  indexes = {x.address: i for i, x in enumerate(code)}
  came_from: dict[int, int] = {}
  queue = collections.deque([start])
  while queue and start not in came_from:
    step = code[index := queue.popleft()]
    following = [] if _ENDS.fullmatch(step.name) else [index + 1]
    if _BRANCH.fullmatch(step.name) and (
      target := re.search(r"\b(?:0x)?([0-9a-f]+)(?: <|$)", step.operands)
    ):
      following.append(indexes.get(int(target[1], 16), len(code)))
    if re.search("throw|Unwind_Resume|abort|chk_fail|assert_fail", step.callee):
      following = []
    for other in following:
      if other < len(code) and other not in came_from:
        came_from[other] = index
        queue.append(other)
  path = [came_from[start]] if start in came_from else []
  while path and path[-1] != start:
    path.append(came_from[path[-1]])
  return Loop(code[i] for i in reversed(path))


class Code:
  """A library's instructions, which are read as they are needed."""

  def __init__(self, path: str) -> None:
    self._path, self._block = path, functools.cache(self._read)

  def _read(self, block: int) -> list[Instruction]:
    start, stop = max(block - 1, 0) * _BLOCK, (block + 2) * _BLOCK
    bounds = f"--start-address={start}", f"--stop-address={stop}"
    options = "-dC", "--no-show-raw-insn", *bounds
    return parse(symbolizer.tool("objdump", *options, self._path))

  def around(self, address: int, is_return: bool) -> Loop:
    """Returns the loop at an address, from that instruction or from its call on."""
    code = self._block(address // _BLOCK)
    index = next((i for i, x in enumerate(code) if x.address == address), 0)
    return loop_at(code, index - is_return) if index else Loop()
