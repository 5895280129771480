"""Runs the compiler proper, for GCC's driver. It starts for every compile."""

import subprocess
import sys
from typing import Any

from tf_opkit import _text
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import flags, messages


def main(request: dict[str, Any], *arguments: str) -> None:
  """`arguments` are the command that the driver would run."""
  command, own, folder = list(arguments), request["own"], request["precompiled"]
  for source in set(request["sources"]).intersection(command):
    command = flags.for_source(
      command,
      source,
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
