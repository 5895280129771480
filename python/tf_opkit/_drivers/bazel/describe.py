"""Tells a repository rule about TensorFlow, or about CUDA."""

import dataclasses
import hashlib
import json
import os
import pathlib
import sys
from typing import Any

from tf_opkit import _layout
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import (
  compiler,
  cuda,
  flags,
  precompile,
  simulated,
  streams,
  target,
  tracing,
)


def _tensorflow() -> dict[str, Any]:
  host, tensorflow = compiler.find_for_bazel(), target.for_building()
  program = host.version.encode() + pathlib.Path(host.path).read_bytes()
  return {
    "target": dataclasses.asdict(tensorflow),
    "portable_target": dataclasses.asdict(target.PORTABLE),
    "binary_name": tensorflow.binary_name,
    "release": tensorflow.release,
    "compiler": host.path,
    "fingerprint": hashlib.sha256(program).hexdigest()[:16],
    "plan": {
      "also_for_linker": flags.ALSO_FOR_LINKER,
      "cuda_defines": flags.CUDA_DEFINES,
      "defines": tensorflow.defines,
      "final_flags": [*tensorflow.abi_flags, *flags.SANITIZER_WORKAROUNDS],
      "include_dirs": target.INCLUDE_DIRS,
      "line_numbers": flags.LINE_NUMBERS,
      "link_flags": flags.LINK,
      "optimize": flags.OPTIMIZE,
      "portable_flags": (
        *flags.PORTABLE,
        *flags.PORTABLE_FOR_GCC,
        *flags.PARAMETER_NAMES,
      ),
      "portable_link_flags": flags.PORTABLE_LINK,
      "precompiled_source": precompile.SOURCE,
      "precompiled_shims": precompile.SHIMS,
      "tracing_flags": tracing.compile_flags(host),
      "tracing_link_flags": tracing.LINK_FLAGS,
    },
  }


def _cuda(tensorflow: target.Target) -> dict[str, Any]:
  toolkit = cuda.find(tensorflow)
  return {
    "toolkit": dataclasses.asdict(toolkit),
    "include_dirs": toolkit.include_dirs(tensorflow),
    "link_flags": cuda.RUNTIME_LINK_FLAGS,
    "streams_flag": streams.link_flag(),
    "stubs": simulated.stubs_source(toolkit.runtime),
  }


def main(request: dict[str, Any]) -> None:
  """Writes the result or an error, and our own files that the rule must watch."""
  result, error = None, None
  try:
    given = request["cuda_for"]
    result = _cuda(target.Target(**given)) if given else _tensorflow()
  except BuildError as failure:
    error = str(failure)
  modules = [
    x for name, x in sys.modules.items() if name.startswith("tf_opkit")
  ]
  files = [str(simulated.STUBS), *(str(x.__file__) for x in modules)]
  read = [os.path.relpath(file, _layout.PACKAGE) for file in files]
  reply = json.dumps([result, error, read], ensure_ascii=False)
  pathlib.Path(request["reply"]).write_text(reply, "utf-8")
