"""What decides a tool's output, apart from its command and the files it reads."""

import os
import re
import shutil
from collections.abc import Sequence

from tf_opkit import _text
from tf_opkit._toolchain import compiler, cuda
from tf_opkit._toolchain.options import BuildOptions

_VARIABLES = (
  "CCC_OVERRIDE_OPTIONS",
  "COMPILER_PATH",
  "CPATH",
  "CPLUS_INCLUDE_PATH",
  "C_INCLUDE_PATH",
  "GCC_EXEC_PREFIX",
  "LD_RUN_PATH",
  "LIBRARY_PATH",
  "NVCC_APPEND_FLAGS",
  "NVCC_PREPEND_FLAGS",
  "SOURCE_DATE_EPOCH",
  "TF_CUDA_COMPUTE_CAPABILITIES",
)

# A compiler looks for these on PATH.
_PROGRAMS = ("as", "ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold")


def _of_script(program: str) -> dict[str, str | None]:
  """Returns PATH and the variables that `program` mentions, if it is a script."""
  with open(program, "rb") as file:
    if file.read(2) != b"#!":
      return {}
    words = re.findall(r"\b[A-Z][A-Z\d_]+\b", _text.decode(file.read()))
  return {name: os.environ.get(name) for name in ["PATH", *words]}


def _of_tool(command: Sequence[str]) -> list[object]:
  programs = list(filter(None, map(shutil.which, command)))
  return [command, programs, *map(_of_script, programs)]


def of_compiler() -> list[object]:
  """Returns which tools would run, and the variables that they read."""
  return [
    _of_tool(compiler.chosen()),
    list(map(shutil.which, _PROGRAMS)),
    list(map(os.environ.get, _VARIABLES)),
  ]


def of_cuda() -> list[object]:
  """Returns what decides whether, and by which nvcc, CUDA is compiled."""
  return [
    *(_of_tool([nvcc]) for nvcc in cuda.candidates()),
    cuda.driver_release(),
  ]


def of_processor(options: BuildOptions) -> list[str]:
  """Returns this processor's features, if a flag asks to build for them."""
  flags = [*compiler.chosen(), *options.copts, *options.nvcc_opts]
  if not any(flag.endswith("native") or flag.startswith("@") for flag in flags):
    return []
  text = _text.read("/proc/cpuinfo")
  return re.findall(r"^(?:flags|Features)\b.*", text, re.MULTILINE)[:1]
