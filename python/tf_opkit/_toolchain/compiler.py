"""The host's C++ compiler."""

import dataclasses
import os
import pathlib
import re
import shlex
import shutil
from collections.abc import Sequence

from tf_opkit._errors import BuildError
from tf_opkit._toolchain import commands

_INSTALL = "Install one (on Debian or Ubuntu: apt-get install g++)"
_CXX_OF = {"cc": "c++", "clang": "clang++", "gcc": "g++"}


@dataclasses.dataclass(frozen=True)
class Compiler:
  """A working C++ compiler.

  Attributes:
    command: The command line that runs it.
    version: The first line of its `--version`.
  """

  command: Sequence[str]
  version: str

  @property
  def path(self) -> str:
    """The compiler itself, without a launcher such as ccache."""
    return next(filter(None, map(shutil.which, reversed(self.command))))

  @property
  def is_gcc(self) -> bool:
    """Whether it is GCC, and not clang."""
    return "clang" not in self.version

  def compile_c(
    self,
    sources: Sequence[pathlib.Path],
    output: pathlib.Path,
    flags: Sequence[str],
  ) -> None:
    """Compiles TF OpKit's small C helpers, which are not worth caching."""
    # Repeat -xc before each source. Otherwise g++ compiles later .c files as C++.
    words = [word for source in sources for word in ("-xc", str(source))]
    result = commands.run(
      [self.path, "-O2", "-fPIC", "-o", str(output), *words, *flags]
    )
    if result.returncode:
      raise BuildError(
        f"{self.path} cannot compile {sources[0].name}: {result.stdout[-300:]}"
      )


def _words(value: str) -> list[str]:
  """Splits a value of CC or CXX into a command, or returns [] if it is not found."""
  try:
    words = [value] if shutil.which(value) else shlex.split(value)
  except ValueError:
    return []
  program = words and shutil.which(words[0])
  return [os.path.abspath(program), *words[1:]] if program else []


def chosen() -> list[str]:
  """Returns the compiler command that the environment selects, or [] if not found.

  CC selects the compiler in every build system, because Bazel reads only CC. We run the
  C++ compiler that corresponds to CC, unless CXX is set.
  """
  if cxx := os.environ.get("CXX"):
    return _words(cxx)
  beside_cc, renamed = re.subn(
    r"\b(cc|clang|gcc)(?=(-[\d.]+)?(\s|$))",
    lambda found: _CXX_OF[found[1]],
    cc := os.environ.get("CC", ""),
  )
  return (_words(beside_cc) if renamed or "++" in cc else []) or _words("g++")


def find() -> Compiler:
  """Returns the compiler that `chosen` selects, or raises BuildError."""
  return _working(chosen(), "CXX", "g++")


def find_for_bazel() -> Compiler:
  """Returns the compiler of Bazel's own C++ toolchain."""
  return _working(_words(os.environ.get("CC") or "gcc"), "CC", "gcc")


def _working(command: Sequence[str], variable: str, default: str) -> Compiler:
  if not command:
    raise BuildError(
      f"No C++ compiler: {os.environ.get(variable) or default!r} was not "
      f"found. {_INSTALL}, or set {variable} to its path."
    )
  trial = commands.run([*command, "-fsyntax-only", "-x", "c++", os.devnull])
  if trial.returncode:
    raise BuildError(
      f"{shlex.join(command)} cannot compile C++. {_INSTALL}, or set "
      f"{variable} to another compiler.\n{trial.stdout[-500:]}"
    )
  return identified(command)


def identified(command: Sequence[str]) -> Compiler:
  """Returns the compiler that a command runs."""
  return Compiler(
    command, commands.run([*command, "--version"]).stdout.partition("\n")[0]
  )
