"""The steps that Bazel runs: `python -I __main__.py STEP JSON`."""

import dataclasses
import json
import os
import pathlib
import sys
from typing import Any

# Run by path, this must import the package that it lies in and no other copy.
sys.path.insert(0, str(pathlib.Path(os.path.abspath(__file__)).parents[2]))

from tf_opkit._library import finish, probe, stubs
from tf_opkit._ship import wheel_file
from tf_opkit._toolchain import compiler, cuda, errors, precompile, target


def _describe_tensorflow(request: dict[str, Any]) -> None:
  host = compiler.find("CC", "gcc")
  tensorflow = target.installed()
  facts = {
    "wheel": dataclasses.asdict(tensorflow),
    "compiler": dataclasses.asdict(host),
    "cuda_version": tensorflow.cuda_version,
    "defines": tensorflow.defines,
    "final_flags": tensorflow.final_flags,
    "include_dirs": target.INCLUDE_DIRS,
    "machine": os.uname().machine,
    "optimize": target.OPTIMIZE,
    "usual_headers": target.USUAL_HEADERS,
  }
  _write(request["reply"], json.dumps(facts, ensure_ascii=False))


def _describe_cuda(request: dict[str, Any]) -> None:
  facts = {
    "toolkit": dataclasses.asdict(cuda.find()),
    "link_flags": cuda.RUNTIME_LINK_FLAGS,
  }
  _write(request["reply"], json.dumps(facts, ensure_ascii=False))


def _compile_cuda(request: dict[str, Any]) -> None:
  toolkit = cuda.Toolkit(**request.pop("toolkit"))
  request["flags"] += cuda.preprocessor_flags(request.pop("copts"))
  request["flags"] += request.pop("final_flags")
  sys.stderr.write(cuda.compile_object(toolkit, **request))


def _finish(request: dict[str, Any]) -> None:
  stub = request.pop("stub")
  request["tensorflow"] = target.Target(**request["tensorflow"])
  _write(stub, stubs.generate(finish.library(**request).op_list))


def _package(request: dict[str, Any]) -> None:
  files = {name: pathlib.Path(path) for name, path in request["files"].items()}
  wheel_file.write(request["output"], request["headers"], files)


def _preamble(request: dict[str, Any]) -> None:
  plain = all(map(precompile.is_plain, request["sources"]))
  _write(request["output"], "\n".join(precompile.FLAGS) if plain else "")


def _write(path: str, text: str) -> None:
  pathlib.Path(path).write_text(text, encoding="utf-8")


_STEPS = {
  "compile-cuda": _compile_cuda,
  "describe-cuda": _describe_cuda,
  "describe-tensorflow": _describe_tensorflow,
  "finish": _finish,
  "package": _package,
  "preamble": _preamble,
  "probe": probe.serve,
}

if __name__ == "__main__":
  try:
    _STEPS[sys.argv[1]](json.loads(sys.argv[2]))
  except errors.OpLibraryError as error:
    sys.exit(str(error))
