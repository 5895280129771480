"""Runs the compiler proper, for GCC's driver. It starts for every compile."""

import itertools
import os
import subprocess
import sys
from typing import Any

from tf_opkit import _text
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import (
  commands,
  flags,
  includes,
  messages,
  preprocessor,
)

_FOR_PREPROCESSOR = ("-D", "-U", "-I", "-include", "-iquote", "-isystem")


def _included(
  command: list[str], source: str, own: list[str]
) -> includes.Included:
  """Asks GCC's driver, without TensorFlow's folders, which would take a second."""
  words = [os.environ["COLLECT_GCC"]]
  for flag, value in itertools.pairwise(command):
    if flag in _FOR_PREPROCESSOR and value not in own:
      words += [flag, value]
    elif flag.startswith("-std="):
      words.append(flag)
  return preprocessor.among(preprocessor.headers(words, source, commands.run))


def main(request: dict[str, Any], *arguments: str) -> None:
  """`arguments` are the command that the driver would run."""
  command, own, folder = list(arguments), request["own"], request["precompiled"]
  # Without TensorFlow, nothing depends on the source.
  for source in set(request["sources"] if own else ()).intersection(command):
    command = flags.for_source(
      command,
      source,
      _included(command, source, own),
      request["copts"],
      own,
      (lambda: folder) if folder else None,
    )
  result = subprocess.run(command, stderr=subprocess.PIPE, check=False)
  said = _text.decode(result.stderr)
  if result.returncode:
    raise BuildError(messages.of_failure(said, command, own))
  warnings, count = messages.split_off_deprecations(said, command, own)
  sys.stderr.write(warnings + messages.deprecations(count))
