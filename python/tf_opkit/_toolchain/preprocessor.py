"""Asks the compiler what a source includes and declares.

It needs neither TensorFlow nor CUDA: a header that is not found is listed by name.
"""

import contextlib
import os
import pathlib
import re
from collections.abc import Sequence

from tf_opkit._errors import BuildError
from tf_opkit._toolchain import commands, messages
from tf_opkit._toolchain.includes import Included

# What a source sees under nvcc.
CUDA_MACROS = (
  "-D__CUDACC__",
  "-D__CUDACC_EXTENDED_LAMBDA__",
  "-D__NVCC__",
  "-DGOOGLE_CUDA=1",
)

# Matches TensorFlow's headers, by include name or by resolved path.
_TENSORFLOW = re.compile(
  r"^tensorflow/|/tensorflow/(c|cc|compiler|core)/|(^|/)tf_ops/common/"
)
_TARGET = "opkit_headers"
_GPU_METHOD = "opkit_gpu_method"


def classify(headers: Sequence[str]) -> Included:
  """Returns whether the result of `headers` has opkit/op.h or TensorFlow's headers."""
  return Included(
    any(f"/{x}".endswith("/opkit/op.h") for x in headers),
    any(map(_TENSORFLOW.search, headers)),
  )


def _input(source: str) -> list[str]:
  return ["-w", "-x", "c" if source.endswith(".c") else "c++", source]


def headers(
  command: Sequence[str], source: str, run: commands.Run, system: bool = True
) -> list[str]:
  """Returns the path of each header of a source, or its name if it is not found.

  Args:
    command: The compiler and its flags.
    source: The source's path.
    run: Runs a tool.
    system: Whether to list the system's headers too.
  """
  listing = ["-M" if system else "-MM", "-MG", "-MF", "-", "-MT", _TARGET]
  # Ignore errors: they do not cut the list short, and missing headers may cause them.
  printed = run([*command, *listing, *_input(source)]).stdout
  if not (
    rule := re.search(rf"(?m)^(?:\S+ )?{_TARGET}:((?:\\\n|.)*)", printed)
  ):
    raise BuildError(messages.of_failure(printed, command, []))
  words = re.findall(r"(?:\\.|[^ \\\n])+", rule[1])
  return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", x) for x in words[1:]]


def declares_gpu_kernels(
  command: Sequence[str],
  source: str,
  run: commands.Run,
  included: Sequence[str],
  scratch: pathlib.Path,
) -> bool:
  """Whether a source calls `.OnGpu` or `.GpuKernels`, once its macros are expanded.

  Args:
    command: The compiler and its flags.
    source: The source's path.
    run: Runs a tool.
    included: What `headers` gave for that command.
    scratch: A folder for empty files that stand in for the missing headers.
  """
  for name in included:
    if not os.path.isabs(name) and ".." not in name.split("/"):
      with contextlib.suppress(OSError):
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).touch()
  # The preprocessor renames them in code, but not in a string.
  renamed = [f"-D{name}={_GPU_METHOD}" for name in ("OnGpu", "GpuKernels")]
  flags = [*renamed, "-idirafter", str(scratch), "-E", "-P"]
  text = run([*command, *flags, *_input(source)]).stdout
  return any(
    before.rstrip().removesuffix("template").rstrip().endswith((".", "->"))
    for before in text.split(_GPU_METHOD)[:-1]
  )
