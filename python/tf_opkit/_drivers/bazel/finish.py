"""Checks a linked library, and writes it with its record and its stub."""

import contextlib
import io
import json
import pathlib
import sys
from typing import Any

from tf_opkit import _text
from tf_opkit._binary import finish, probe
from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import stubs
from tf_opkit._toolchain import stripping, target


def _finish(prober: probe.Probe, text: str) -> None:
  request = json.loads(text)
  stub = pathlib.Path(request.pop("stub"))
  _, strip = stripping.split(request.pop("linkopts"))
  registered = finish.library(prober=prober, strip=strip, **request)
  stub.write_text(stubs.generate(registered.op_list), "utf-8")


def main(tensorflow: dict[str, Any], argument: str) -> None:
  """Finishes one library from an @file, or many as a persistent worker.

  A worker starts its probe before a request arrives, which saves most of the time.
  """
  while True:
    with probe.Probe(target.Target(**tensorflow)) as prober:
      if argument != "--persistent_worker":
        return _finish(prober, _text.read(argument[1:]))
      if not (line := sys.stdin.buffer.readline()):
        return
      try:
        with contextlib.redirect_stderr(io.StringIO()) as remarks:
          _finish(prober, *json.loads(line)["arguments"])
        reply = {"exitCode": 0, "output": remarks.getvalue()}
      except OpLibraryError as error:
        reply = {"exitCode": 1, "output": str(error)}
      print(json.dumps(reply), flush=True)
