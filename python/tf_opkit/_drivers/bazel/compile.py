"""Runs cc1 or cc1plus for GCC's `-wrapper` flag. It starts for every compile."""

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
  command: list[str], source: str, tensorflow_dirs: list[str]
) -> includes.Included:
  """Asks GCC what a source includes. Omits TensorFlow's folders to save a second."""
  words = [os.environ["COLLECT_GCC"]]
  for flag, value in itertools.pairwise(command):
    if flag in _FOR_PREPROCESSOR and value not in tensorflow_dirs:
      words += [flag, value]
    elif flag.startswith("-std="):
      words.append(flag)
  return preprocessor.classify(
    preprocessor.headers(words, source, commands.run)
  )


def main(request: dict[str, Any], *arguments: str) -> None:
  """Runs the compiler. `arguments` is the command that GCC's driver would run."""
  command, folder = list(arguments), request["precompiled"]
  tensorflow_dirs = request["tensorflow_dirs"]
  # A portable library has no TensorFlow folders, and no flags that depend on the
  # source.
  sources = request["sources"] if tensorflow_dirs else ()
  for source in set(sources).intersection(command):
    command = flags.for_source(
      command,
      source,
      _included(command, source, tensorflow_dirs),
      request["copts"],
      tensorflow_dirs,
      (lambda: folder) if folder else None,
    )
  result = subprocess.run(command, stderr=subprocess.PIPE, check=False)
  printed = _text.decode(result.stderr)
  if result.returncode:
    raise BuildError(messages.of_failure(printed, command, tensorflow_dirs))
  warnings, count = messages.split_off_deprecations(
    printed, command, tensorflow_dirs
  )
  sys.stderr.write(warnings + messages.deprecations(count))
