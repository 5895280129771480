"""Runs external programs, such as the compiler."""

import os
import subprocess
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tf_opkit import _text
from tf_opkit._errors import BuildError


class Result(NamedTuple):
  """A tool's exit status, and all that it printed."""

  returncode: int
  stdout: str


Run: TypeAlias = Callable[[Sequence[str]], Result]


def run(command: Sequence[str], cwd: str | None = None, **env: str) -> Result:
  """Runs a tool without a shell. `env` adds environment variables."""
  try:
    done = subprocess.run(
      command,
      stdin=subprocess.DEVNULL,
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      cwd=cwd,
      env=os.environ | env,
      check=False,
    )
  except OSError as error:
    raise cannot_run(command[0], error) from None
  return Result(done.returncode, _text.decode(done.stdout))


def cannot_run(program: str, error: OSError) -> BuildError:
  """Returns the error for a tool that did not start."""
  return BuildError(
    f"Cannot run {program}: {error.strerror}. Check that it is installed."
  )
