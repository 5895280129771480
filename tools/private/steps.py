"""The steps that Bazel runs: `python -IS steps.py STEP JSON [ARGUMENT...]`.

A step imports only what it needs, as one of them runs for every compile.
"""

import dataclasses
import json
import os
import pathlib
import subprocess
import sys
import types
from collections.abc import Callable
from typing import Any

# The package of this workspace and no other copy, less its slow __init__.
_ROOT = pathlib.Path(os.path.abspath(__file__)).parents[2]
sys.modules["tf_opkit"] = _package = types.ModuleType("tf_opkit")
_package.__path__ = [str(_ROOT / "python/tf_opkit")]

from tf_opkit._toolchain import (
  compiler,
  cuda,
  errors,
  messages,
  plan,
  recipe,
  simulated,
  target,
)


def _describe_tensorflow(request: dict[str, Any]) -> None:
  import hashlib

  from tf_opkit._library import picker

  host, tensorflow = compiler.find_bazels(), target.for_building()
  program = pathlib.Path(host.path).read_bytes()
  facts = {
    "target": dataclasses.asdict(tensorflow),
    "portable_target": dataclasses.asdict(target.PORTABLE),
    "plan": plan.for_rules(tensorflow),
    "binary_name": picker.binary_name(tensorflow.version, tensorflow.root),
    "release": picker.release(tensorflow.version),
    "compiler": host.path,
    "fingerprint": hashlib.sha256(host.version.encode() + program).hexdigest()[
      :16
    ],
  }
  _write(request["reply"], json.dumps(facts, ensure_ascii=False))


def _describe_cuda(request: dict[str, Any]) -> None:
  toolkit = cuda.find(tensorflow := target.Target(**request["target"]))
  facts = {
    "toolkit": dataclasses.asdict(toolkit),
    "include_dirs": toolkit.include_dirs(tensorflow),
    "link_flags": cuda.RUNTIME_LINK_FLAGS,
    "stubs": simulated.stubs_source(toolkit.runtime),
  }
  _write(request["reply"], json.dumps(facts, ensure_ascii=False))


def _compile(request: dict[str, Any]) -> None:
  """Runs the compiler proper, for GCC's driver."""
  command, own = sys.argv[3:], request["own"]
  precompiled = (
    (lambda: request["precompiled"]) if request["precompiled"] else None
  )
  for source in set(request["sources"]).intersection(command):
    command = plan.for_source(
      command, source, request["copts"], own, precompiled
    )
  result = subprocess.run(
    command,
    stderr=subprocess.PIPE,
    encoding="utf-8",
    errors="replace",
    check=False,
  )
  if result.returncode:
    raise errors.BuildError(messages.of_failure(result.stderr, command, own))
  warnings, count = messages.split_off_deprecations(result.stderr, command, own)
  sys.stderr.write(warnings + messages.deprecations(count))


def _compile_cuda(request: dict[str, Any]) -> None:
  how = plan.Plan(
    target.Target(**request["target"]),
    compiler.Compiler([request["compiler"]], version=""),
    recipe.Recipe(srcs=(), **request["options"]),
    cuda.Toolkit(**request["toolkit"]),
  )
  job = how.compile_cuda(request["source"])
  sys.stderr.write(job.run(request["output"], compiler.run))


def _finish(tensorflow: dict[str, Any]) -> None:
  """Finishes the library of an @file or, as a persistent worker, of each request.

  A worker has a probe ready before a request comes, which saves most of its time.
  """
  from tf_opkit._library import finish, probe, stubs

  def work(prober: probe.Probe, text: str) -> None:
    request = json.loads(text)
    stub = request.pop("stub")
    found = finish.library(prober=prober, **request)
    _write(stub, stubs.generate(found.op_list))

  while True:
    with probe.Probe(target.Target(**tensorflow)) as prober:
      if sys.argv[3] != "--persistent_worker":
        return work(prober, pathlib.Path(sys.argv[3][1:]).read_text("utf-8"))
      if not (line := sys.stdin.buffer.readline()):
        return
      try:
        work(prober, *json.loads(line)["arguments"])
        reply: dict[str, object] = {"exitCode": 0}
      except errors.OpLibraryError as error:
        reply = {"exitCode": 1, "output": str(error)}
      print(json.dumps(reply), flush=True)


def _are_portable(binaries: list[pathlib.Path]) -> bool:
  from tf_opkit._library import elf

  try:
    return bool(binaries) and all(elf.Elf(str(x)).is_portable for x in binaries)
  except errors.OpLibraryError:  # Some data has a name like a library's.
    return False


def _package_wheel(request_file: str) -> None:
  import tempfile

  from tf_opkit._library import elf, record
  from tf_opkit._ship import manylinux, scrubbing, wheel_file

  request = json.loads(pathlib.Path(request_file).read_bytes())
  files = {name: pathlib.Path(path) for name, path in request["files"].items()}
  binaries = [x for x in files.values() if ".so" in x.suffixes]
  scratch = tempfile.TemporaryDirectory()
  for index, (name, file) in enumerate(files.items()):
    if file in binaries and file.read_bytes().startswith(b"\x7fELF"):
      manylinux.refuse_simulated(library := elf.Elf(str(file)))
      if record.is_untouched(library):
        files[name] = copy = pathlib.Path(scratch.name, str(index))
        copy.write_bytes(library.data)
        copy.chmod(0o755)
        scrubbing.scrub(copy, request["objcopy"])
  if request["manylinux"]:
    manylinux.verify([elf.Elf(str(x)) for x in binaries], request["manylinux"])
  # As extras, or pip would put `tensorflow` on top of `tensorflow-cpu`.
  wanted = ">=2.16" if _are_portable(binaries) else f"=={request['pin']}"
  for extra in ("tensorflow", "tensorflow-cpu"):
    request["headers"] += [
      ("Provides-Extra", extra),
      ("Requires-Dist", f'{extra}{wanted}; extra == "{extra}"'),
    ]
  readme = request["readme"] and pathlib.Path(request["readme"]).read_bytes()
  wheel_file.write(
    request["output"],
    request["headers"],
    files,
    description=(readme or b"").decode("utf-8-sig", "replace"),
  )


def _write(path: str, text: str) -> None:
  pathlib.Path(path).write_text(text, encoding="utf-8")


_STEPS: dict[str, Callable[[Any], None]] = {
  "compile": _compile,
  "compile-cuda": _compile_cuda,
  "describe-cuda": _describe_cuda,
  "describe-tensorflow": _describe_tensorflow,
  "finish": _finish,
  "package": _package_wheel,
}

if __name__ == "__main__":
  try:
    _STEPS[sys.argv[1]](json.loads(sys.argv[2]))
  except errors.OpLibraryError as error:
    sys.exit(str(error))
