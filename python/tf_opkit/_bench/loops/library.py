"""A loaded op library: its code, its source lines, and what its compiler says."""

import functools
import os
import pathlib
import re
from collections.abc import Callable, Iterable, Sequence

from tf_opkit._bench.loops import machine_code, remarks
from tf_opkit._binary import elf, symbolizer
from tf_opkit._errors import BuildError
from tf_opkit._load import loaded, pickling
from tf_opkit._reload import versions
from tf_opkit._toolchain.options import BuildOptions

Frames = Sequence[tuple[str, symbolizer.Line]]  # From the innermost out.

# By real path, the options of libraries that `load_sources` did not build.
built_from: dict[str, BuildOptions] = {}


def _origin(path: str) -> tuple[str, BuildOptions | None]:
  """Returns a file with what was loaded from `path`, and the options of its build."""
  for owner in (x.owner for x in versions.known):
    if owner and owner.build.path == path:
      file = pickling.fields_of(owner.module.__name__)[1]
      if isinstance(owner.origin, BuildOptions):
        return file, owner.origin
      sources = sorted(filter(os.path.isfile, owner.source_keys))
      return file, BuildOptions.parse(sources) if sources else None
  if known := loaded.libraries.get(real := os.path.realpath(path)):
    return f"/proc/{os.getpid()}/fd/{known.file}", built_from.get(real)
  return path, None


def _functions(file: str) -> dict[str, range]:
  found = re.findall(
    r"(?m)^(\w+) (\w+) [tTwW] (.*)", symbolizer.tool("nm", "-S", file)
  )
  return {
    name: range(start := int(address, 16), start + int(size, 16))
    for address, size, name in found
  }


class Library:
  """One library.

  Attributes:
    name: Its file's name.
    code: Its instructions.
    is_classic: Whether it was built against TensorFlow.
  """

  def __init__(
    self,
    path: str,
    scratch: pathlib.Path,
    seconds: float,
    leave_out: Callable[[str], None],
  ) -> None:
    """A second build goes to `scratch`, and may take `seconds`."""
    self._file, self._options = _origin(path)
    self._scratch, self._seconds, self._leave_out = scratch, seconds, leave_out
    self.name = os.path.basename(path)
    self.code = machine_code.Code(self._file)
    binary = elf.Elf(self._file)
    self.is_classic = not binary.is_portable
    self._has_lines = not self.is_classic and ".debug_line" in binary.sections
    self._functions = _functions(self._file)

  @functools.cached_property
  def _rebuilt(
    self,
  ) -> tuple[dict[str, range], dict[str, list[remarks.Remark]]]:
    """The functions and the remarks of a second build, which may be empty."""
    try:
      if not self._options:
        raise BuildError("its sources are unknown. Load those in its place.")
      found = remarks.rebuild(self._options, self._scratch, self._seconds)
    except BuildError as error:
      self._leave_out(f"What the compiler says of {self.name}, as {error}")
      return {}, {}
    return _functions(str(self._scratch)), found

  def symbol(self, address: int) -> str:
    """Returns the mangled name of the function at an address, or ""."""
    return next((k for k, v in self._functions.items() if address in v), "")

  def frames(self, addresses: Iterable[int]) -> dict[int, Frames]:
    """Returns the functions and lines of each address in one function."""
    own, file, shift = list(addresses), self._file, 0
    if (
      not self._has_lines and self._options and (symbol := self.symbol(own[0]))
    ):
      here, there = (
        self._functions[symbol],
        self._rebuilt[0].get(symbol, range(0)),
      )
      if len(here) == len(there):
        file, shift = str(self._scratch), there.start - here.start
    found = symbolizer.look_up(file, [x + shift for x in own])
    return {x: found[x + shift] for x in own}

  def remarks(self, address: int) -> list[remarks.Remark]:
    """Returns what the vectorizer said of the function at an address."""
    return self._rebuilt[1].get(self.symbol(address), [])
