"""The host's C++ compiler."""

import dataclasses
import hashlib
import os
import shutil
import subprocess

from tf_opkit._toolchain import errors

_INSTALL = "Install one (on Debian or Ubuntu: apt-get install g++)"


@dataclasses.dataclass(frozen=True)
class Compiler:
  """A working C++ compiler.

  Attributes:
    path: The program to run.
    version: The first line of its `--version`.
    fingerprint: Changes whenever the compiler does.
  """

  path: str
  version: str
  fingerprint: str


def find(variable: str, default: str) -> Compiler:
  """Finds the compiler that an environment variable names, else `default`."""
  name = os.environ.get(variable) or default
  path = shutil.which(name)
  if not path:
    raise errors.BuildError(
      f"No C++ compiler: {name!r} was not found. {_INSTALL}, or set "
      f"{variable} to its path."
    )
  trial = run([path, "-v", "-fsyntax-only", "-x", "c++", os.devnull])
  if trial.returncode:
    raise errors.BuildError(
      f"{path} cannot compile C++. {_INSTALL}, or set {variable} to another."
      f"\n{trial.stdout[-500:]}"
    )
  version = run([path, "--version"]).stdout.partition("\n")[0]
  with open(path, "rb") as program:
    digest = hashlib.sha256(version.encode() + program.read())
  return Compiler(path, version, digest.hexdigest()[:16])


def run(command: list[str]) -> "subprocess.CompletedProcess[str]":
  """Runs a tool without a shell. `stdout` holds all that it printed."""
  try:
    return subprocess.run(
      command,
      stdin=subprocess.DEVNULL,
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      errors="replace",
      encoding="utf-8",
      check=False,
    )
  except OSError as error:
    raise errors.BuildError(
      f"Cannot run {command[0]}: {error.strerror}. Check that it is installed."
    ) from None
