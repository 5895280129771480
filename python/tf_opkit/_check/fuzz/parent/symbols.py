"""Turns addresses in a library into functions and source lines."""

import bisect
import collections
import ctypes
import functools
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tf_opkit._binary import elf, symbolizer

Line = symbolizer.Line

# The symbols of functions that order one thread after another.
_LOCK = re.compile(
  r"[mM]utex\w*(?<![uU]n)[lL]ock|(rwlock|spin|nsync_mu|omp_set)_\w*(?<!un)lock"
  r"|pthread_once|CallOnce|sem_wait|GOMP_(atomic|critical)"
)
# The callbacks of the instrumentation, which are no calls of the author's.
_CALLBACK = re.compile(r"<__(tsan_|(add|sub|mul|neg|abs)v[sdt]i)")


class Place(NamedTuple):
  """Where something happened. `site` tells apart two places in one function."""

  text: str = ""
  site: int = 0


def has_line(place: str) -> bool:
  """Whether a Place's text is a source line."""
  return bool(re.search(r":\d+$", place))


class _Symbol(ctypes.Structure):
  _fields_ = (
    ("file", ctypes.c_char_p),
    ("base", ctypes.c_void_p),
    ("name", ctypes.c_char_p),
    ("address", ctypes.c_void_p),
  )


@functools.cache
def demangled(name: str) -> str:
  """Returns a C++ symbol or type as people write it."""
  return symbolizer.tool("c++filt", "--types", text=name).strip() or name


def _exported(address: int) -> str:
  symbol = _Symbol()
  ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(symbol))
  return (
    symbolizer.plain(demangled(symbol.name.decode())) if symbol.name else ""
  )


class Symbols:
  """The code of a library that this process has loaded, or of TensorFlow.

  Attributes:
    span: The addresses that it occupies.
    is_instrumented: Whether it reports the blocks that it enters.
  """

  def __init__(self, library: str) -> None:
    self._library, self.span, self.is_instrumented = library, range(0), False
    self._frames: dict[int, list[tuple[str, Line]]] = {}
    self._locking: set[int] = set()
    if library:
      file = elf.Elf(library)
      self._has_names = bool(file.section(".symtab"))
      self.is_instrumented = b"\0opkit_shared\0" in file.section(".dynstr")
      # A handle of glibc's starts with the library's address.
      start = ctypes.c_size_t.from_address(
        ctypes.CDLL(os.path.realpath(library), os.RTLD_NOLOAD)._handle
      ).value
      self.span = range(
        start, start + max(s.address + s.size for s in file.segments)
      )

  def _look_up(self, offsets: Iterable[int]) -> None:
    """Finds each offset's function and line, and those that it is inlined into."""
    if new := [offset for offset in offsets if offset not in self._frames]:
      self._frames |= symbolizer.look_up(self._library, new)

  def _own_lines(self, offset: int) -> list[Line]:
    return [
      (symbolizer.shortened(file), line)
      for _, (file, line) in self._frames[offset]
      if line and not symbolizer.is_others_file(file)
    ]

  def of_stack(self, addresses: Sequence[int], is_fault: bool = True) -> Place:
    """Returns the innermost place that is the op author's."""
    if not self._library:
      names = filter(None, map(_exported, addresses))
      return Place(
        next((x for x in names if not symbolizer.is_others_function(x)), "")
      )
    # Each is the address after a call or, at worst, that of the fault itself.
    offsets = [x - self.span.start for x in addresses if x in self.span]
    if len(addresses) > 3 and addresses[3] in self.span and is_fault:
      # It is under our signal handler.
      offsets[0] += 1
    return self.of_offsets(offsets)

  def of_offsets(self, offsets: Sequence[int]) -> Place:
    """The same, for return addresses that count from the library's start."""
    self._look_up(offsets := [offset - 1 for offset in offsets])
    for offset in offsets:
      if lines := self._own_lines(offset):
        return Place("{}:{}".format(*lines[0]))
    for offset in offsets:
      frames = self._frames[offset] if self._has_names else []
      name = (
        symbolizer.plain(frames[-1][0])
        if frames
        else _exported(self.span[offset])
      )
      if name.strip("?") and not symbolizer.is_others_function(name):
        return Place(name, offset)
    name = os.path.basename(self._library)
    return Place(f"{name}+{offsets[0]:#x}", offsets[0]) if offsets else Place()

  @functools.cached_property
  def _functions(self) -> list[tuple[int, dict[int, list[int]]]]:
    """For each function: its start, and the calls in each of its blocks."""
    functions: list[tuple[int, dict[int, list[int]]]] = []
    calls: list[int] = []
    block = 0
    listing = symbolizer.tool(
      "objdump", "-d", "--no-show-raw-insn", self._library
    )
    for start, call, target, after in re.findall(
      r"(?m)^(\w+) <.*>:$|^ *(\w+):\t(?:callq?|blr?)\s(.*)(?=\n *(\w+):)",
      listing,
    ):
      if start:
        functions.append((int(start, 16), {}))
        calls = []
        continue
      if "<__sanitizer_cov_trace_pc>" in target:
        block = int(after, 16)
        calls = functions[-1][1][block] = []
      elif _LOCK.search(target):
        self._locking.add(block)
      if not _CALLBACK.search(target):
        calls.append(int(call, 16))
    return sorted((f for f in functions if f[1]), key=lambda f: f[0])

  def takes_lock(self, blocks: Iterable[int]) -> bool:
    """Whether one of the basic blocks does, or may, for lack of binutils."""
    return not self._functions or not self._locking.isdisjoint(blocks)

  def lines(self, blocks: set[int]) -> tuple[set[Line], set[Line]]:
    """Returns the author's lines in the functions of `blocks`, and those in them."""
    starts = [start for start, _ in self._functions]
    entered = {bisect.bisect(starts, block) - 1 for block in blocks} - {-1}
    calls = {k: v for i in entered for k, v in self._functions[i][1].items()}
    self._look_up(call for found in calls.values() for call in found)
    lines = {
      k: {x for c in v for x in self._own_lines(c)} for k, v in calls.items()
    }
    reached = {line for block in blocks for line in lines.get(block, ())}
    return reached.union(*lines.values()), reached

  def unreached(self, blocks: set[int], whole: bool) -> dict[str, list[int]]:
    """Returns the lines that did not run.

    Args:
      blocks: The basic blocks that ran.
      whole: Whether to add the first line of each function that was never entered.
    """
    lines, reached = self.lines(blocks)
    if whole:
      firsts = [next(iter(found.values()))[0] for _, found in self._functions]
      self._look_up(firsts)
      for first in firsts:
        # Static initializers run before tracing starts.
        if not any(
          "GLOBAL__" in x or "static_init" in x for x, _ in self._frames[first]
        ):
          lines.update(self._own_lines(first)[-1:])
    found = collections.defaultdict(list)
    for file, line in sorted(lines - reached):
      found[file].append(line)
    return dict(found)
