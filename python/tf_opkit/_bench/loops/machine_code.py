"""Reads a loop's instructions, for x86-64 and AArch64, with binutils."""

import collections
import functools
import graphlib
import itertools
import re
from collections.abc import Container, Sequence
from typing import NamedTuple, TypeAlias

from tf_opkit._binary import symbolizer

_Edges: TypeAlias = dict[int, list[int]]

_BLOCK = 1 << 15  # Bytes. No loop is longer.
_LINE = re.compile(r"(?m)^ *([0-9a-f]+):\t(?:(?:bnd|notrack) )?(\S+) *\t?(.*)")
_BRANCH = re.compile(r"j\w+|b|br|b\.\w+|[ct]bn?z")
_ENDS = re.compile(r"jmpq?|retq?|ud2|br?")
_TARGET = re.compile(r"(?:^|, )(?:0x)?([0-9a-f]+)(?: <|$)")
_THROWS = re.compile("throw|Unwind_Resume|abort|chk_fail|assert_fail")
_PADDING = re.compile("nop|xchg %ax|data16|cs nop")
_SCALAR = re.compile(
  r"v?(add|sub|mul|div|sqrt|max|min|u?comi|fn?m(add|sub)\d+|cvt\w*|round|rndscale)"
  r"s[sdh][lq]? |f(?!mov)\w+ [hsd]\d"
)
_VECTOR = re.compile(
  r"v?(add|sub|mul|div|sqrt|max|min|cmp\w*|fn?m(add|sub)\d+|cvt\w*)p[sdh]\w? "
  r"|v?p(add|sub|mul|max|min|cmp|ack|sll|sr[al])|v?mov(up|dqu)\w+ %.*\)"
  r"|.*%[yz]mm|(?!mov|dup).*\b[vz]\d+\.\d*[bhsd],|st[rp] q"
)
_ATOMIC = re.compile(
  r"lock |(lda?xr|cas|ldadd)\w* |bl .*<__aarch64_(cas|ldadd)"
)
_COMBINES = re.compile(
  r"v?(add|sub|max|min|fmadd231)s[sd]|f(add|sub|max|min)(nm)?"
)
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


class Loop(NamedTuple):
  """A loop, as seen from one of its instructions.

  Attributes:
    body: All its instructions.
    path: The shortest way round, from that instruction on.
    is_innermost: Whether it has no loop inside it.
  """

  body: Sequence[Instruction]
  path: Sequence[Instruction]
  is_innermost: bool

  @property
  def is_scalar(self) -> bool:
    """Whether it mostly works on one element at a time."""
    scalar, vector = (
      sum(x.matches(kind) for x in self.body) for kind in (_SCALAR, _VECTOR)
    )
    return scalar >= vector

  @property
  def uses_avx(self) -> bool:
    """Whether it was compiled for more than the oldest x86-64."""
    return any(x.name.startswith("v") for x in self.body)

  @property
  def atomic(self) -> Instruction | None:
    """An atomic instruction of its, if any."""
    return next((x for x in self.body if x.matches(_ATOMIC)), None)

  @property
  def reduction(self) -> Instruction | None:
    """A scalar addition, maximum or minimum whose result the next round builds on."""
    # By place, the places whose first values it combines, and the step that did.
    holds: dict[str, dict[str, Instruction | None]] = {}
    for step in self.path:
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
    return next(
      filter(None, (x.get(place) for place, x in holds.items())), None
    )


def _reached(
  edges: _Edges, start: int, within: Container[int]
) -> dict[int, int]:
  """Searches breadth first. Returns where each address was first reached from."""
  came_from: dict[int, int] = {}
  queue = [start] if start in within else []
  for address in queue:
    for other in edges[address]:
      if other in within and other not in came_from:
        came_from[other] = address
        queue.append(other)
  return came_from


class Graph:
  """The control flow among some instructions, which are known by their addresses."""

  def __init__(self, text: str) -> None:
    """Reads objdump's output."""
    code = [
      Instruction(int(address, 16), name, operands.strip())
      for address, name, operands in _LINE.findall(text)
    ]
    self._code = {x.address: x for x in code}
    self.previous = {b.address: a.address for a, b in itertools.pairwise(code)}
    self._after: _Edges = collections.defaultdict(list)
    self._before: _Edges = collections.defaultdict(list)
    for step, following in itertools.pairwise(code):
      is_padding = step.matches(_PADDING) and not self._before[step.address]
      ends = (
        is_padding or _ENDS.fullmatch(step.name) or _THROWS.search(step.callee)
      )
      targets = [] if ends else [following.address]
      if _BRANCH.fullmatch(step.name) and (
        found := _TARGET.search(step.operands)
      ):
        targets.append(int(found[1], 16))
      for target in filter(self._code.__contains__, targets):
        self._after[step.address].append(target)
        self._before[target].append(step.address)

  def _component(self, start: int, within: Container[int]) -> set[int]:
    """Returns all that is on some way from `start` back to it."""
    after = _reached(self._after, start, within)
    return set(_reached(self._before, start, after))

  def loop_at(self, start: int) -> Loop | None:
    """Returns the innermost loop that holds an instruction."""
    body, inside = set[int](), set(self._code)
    while start in (smaller := self._component(start, inside)):
      # Without its entries, all that still goes round is the loops inside it.
      entries = {x for x in smaller if not smaller.issuperset(self._before[x])}
      body, inside = smaller, smaller - (entries or {start})
    if not body:
      return None
    came_from = _reached(self._after, start, body)
    path = [came_from[start]]
    while path[-1] != start:
      path.append(came_from[path[-1]])
    try:
      order = {x: inside.intersection(self._before[x]) for x in inside}
      graphlib.TopologicalSorter(order).prepare()
      is_innermost = True
    except graphlib.CycleError:
      is_innermost = False
    steps = [self._code[x] for x in sorted(body)]
    return Loop(steps, [self._code[x] for x in path[::-1]], is_innermost)


class Code:
  """A library's instructions, which are read as they are needed."""

  def __init__(self, path: str) -> None:
    self._path, self._block = path, functools.cache(self._read)

  def _read(self, block: int) -> Graph:
    start, stop = max(block - 1, 0) * _BLOCK, (block + 2) * _BLOCK
    bounds = f"--start-address={start}", f"--stop-address={stop}"
    options = "-dC", "--no-show-raw-insn", *bounds
    return Graph(symbolizer.tool("objdump", *options, self._path))

  def loop_at(self, address: int, is_return: bool) -> Loop | None:
    """Returns the loop of an instruction, or of the call that returns to it."""
    graph = self._block(address // _BLOCK)
    return graph.loop_at(
      graph.previous.get(address, 0) if is_return else address
    )
