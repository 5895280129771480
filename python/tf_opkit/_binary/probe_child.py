"""The child's side of `probe`: `python -IS probe_child.py TARGET`.

It gets TensorFlow's runtime ready, and then reads one request. It lists what the
library registers, while a fork of it tests whether a process survives that library.
A portable library needs no TensorFlow, and describes itself.
"""

import contextlib
import ctypes
import json
import os
import pathlib
import resource
import sys
import tempfile
from typing import Any, TextIO

# Under -IS, this is the only copy of the package that it can find.
sys.path.append(str(pathlib.Path(os.path.abspath(__file__)).parents[2]))

from tf_opkit import _text
from tf_opkit._binary import (
  diagnose,
  dynamic_linker,
  elf,
  mistakes,
  portable,
  registry,
  statics,
)
from tf_opkit._errors import OpLibraryError
from tf_opkit._runtime.portable import table
from tf_opkit._toolchain import target


def _load_each(runtime: registry.Registry, files: list[str]) -> None:
  for file in files:
    if not dynamic_linker.loaded_path(file):
      with contextlib.suppress(OpLibraryError):
        runtime.load(file)


def _survey(
  runtime: registry.Registry, request: dict[str, Any]
) -> dict[str, Any]:
  _load_each(
    runtime, request["process"]["dependencies"] if request["process"] else []
  )
  files = {}
  for name, file in request["needed"].items():
    if file and not dynamic_linker.loaded_path(name):
      # A dependency that cannot load alone counts as part of the library.
      with contextlib.suppress(OpLibraryError):
        found = runtime.load_and_list(file)
        if found.op_list or found.kernel_defs:
          files[file] = found.to_json()
  files[request["path"]] = runtime.load_and_list(request["path"]).to_json()
  library = elf.Elf(request["path"])
  return {
    "files": files,
    "shared_statics": statics.meant_to_be_shared(library),
    "mistakes": [] if request["process"] else mistakes.find(library),
  }


def _try_as_in(
  runtime: registry.Registry, path: str, process: dict[str, Any]
) -> None:
  """Loads the library after all that its process has, and runs an op."""
  if process["has_run"]:
    runtime.run_an_op()
  _load_each(runtime, process["dependencies"] + process["others"])
  runtime.load(path)
  runtime.run_an_op()


def _try_twice(runtime: registry.Registry, path: str) -> None:
  """Exits with an error unless the library is self-contained.

  TensorFlow has many registries, and most end the process when a name is taken.
  Rather than know them all, we load a copy of the library beside it. If that
  collides with nothing, then no other library can.
  """
  ops = runtime.load(path).ops
  runtime.run_an_op()
  data = statics.made_private(elf.Elf(path))
  # XLA's registry is by op, so the names of a library's own ops stand for it. Our
  # REGISTER_XLA_OP, coming late, shows each of the copy's registrations as a kernel.
  has_xla = registry.XLA_REGISTRAR in data
  data = registry.without_xla_registrar(data)
  copy = ctypes.CDLL(None).memfd_create(b"copy", 0)  # conda's `os` lacks it.
  pathlib.Path(file := f"/proc/self/fd/{copy}").write_bytes(data)
  if not has_xla:
    runtime.load(file)
    return
  kernels = runtime.load_and_list(file).kernels
  of_xla = {kernel.op for kernel in kernels if kernel.device.startswith("XLA_")}
  if not of_xla or not of_xla <= set(ops):
    sys.exit(1)


def _try(runtime: registry.Registry, requests: TextIO) -> None:
  runtime.process_ops()
  request = json.loads(requests.readline())
  try:
    if request["process"]:
      _try_as_in(runtime, request["path"], request["process"])
    else:
      _try_twice(runtime, request["path"])
  except OpLibraryError as error:
    sys.exit(str(error))


def _survey_portable(path: str) -> dict[str, Any]:
  library = elf.Elf(path)
  try:
    if not library.has_portable_ops:
      return {
        "error": "has no portable op. Include opkit/op.h, and add OPKIT_OP."
      }
    held = portable.contents_of(portable.ops_of(code := ctypes.CDLL(path)))
  except OSError as error:
    return {"error": diagnose.explain(library, target.PORTABLE, str(error))}
  except OpLibraryError as error:
    return {"error": str(error)}
  return {
    "files": {path: held.to_json()},
    "shared_statics": statics.meant_to_be_shared(library),
    "mistakes": mistakes.find(library),
    "described": table.summary(code) if hasattr(code, "opkit_table") else {},
    "trial": (0, ""),
  }


def _reply(request: dict[str, Any], answer: dict[str, Any]) -> None:
  pathlib.Path(request["reply"]).write_text(json.dumps(answer), "ascii")


def _serve(tensorflow: target.Target) -> None:
  resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
  if tensorflow.is_portable:
    request = json.loads(sys.stdin.readline())
    return _reply(request, _survey_portable(request["path"]))
  runtime = registry.Registry(tensorflow)
  requests, to_trial = os.pipe()
  with tempfile.TemporaryFile() as log:
    if not (trial := os.fork()):
      os.close(to_trial)
      os.dup2(log.fileno(), 1)
      os.dup2(log.fileno(), 2)
      return _try(runtime, os.fdopen(requests))
    runtime.forget_ops()
    request = json.loads(line := sys.stdin.readline())
    with open(to_trial, "w", encoding="ascii") as pipe:
      pipe.write(line)
    try:
      answer = _survey(runtime, request)
    except OpLibraryError as error:
      library = elf.Elf(request["path"])
      answer = {"error": diagnose.explain(library, tensorflow, str(error))}
    else:
      status = os.waitstatus_to_exitcode(os.waitpid(trial, 0)[1])
      log.seek(0)
      answer["trial"] = status, _text.decode(log.read()[-10_000:])
  _reply(request, answer)


if __name__ == "__main__":
  _serve(target.Target(**json.loads(sys.argv[1])))
  os._exit(0)  # TensorFlow's destructors are slow.
