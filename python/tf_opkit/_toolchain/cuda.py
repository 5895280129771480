"""The CUDA toolkit, and how we compile with it."""

import dataclasses
import itertools
import os
import pathlib
import re
import shutil
from collections.abc import Iterator, Sequence

from tf_opkit._toolchain import compiler, errors

# The wheel exports a CUDA runtime of its own, often of another release. Ours is
# linked statically and hidden, so that neither binds to the other.
RUNTIME_LINK_FLAGS = (
  "-Wl,--exclude-libs,libcudart_static.a",
  "-ldl",
  "-lpthread",
  "-lrt",
)

# Machine code for common GPUs, and PTX that newer ones compile when loading.
_DEFAULT_CAPABILITIES = "sm_75,sm_80,compute_90"


@dataclasses.dataclass(frozen=True)
class Toolkit:
  """A CUDA toolkit.

  Attributes:
    nvcc: The compiler's path.
    version: Its release, such as "12.5.82".
    include: The folder of `cuda_runtime.h`.
    runtime: The path of `libcudart_static.a`.
    architectures: nvcc's flags for the GPUs to build for.
  """

  nvcc: str
  version: str
  include: str
  runtime: str
  architectures: Sequence[str]


def nvcc() -> str | None:
  """Finds nvcc in CUDA_HOME, else on PATH, else in /usr/local/cuda."""
  home = os.environ.get("CUDA_HOME")
  candidates = (
    [f"{home}/bin/nvcc"] if home else ["nvcc", "/usr/local/cuda/bin/nvcc"]
  )
  return next(filter(None, map(shutil.which, candidates)), None)


def find() -> Toolkit:
  """Describes the toolkit of `nvcc()`."""
  program = nvcc()
  if not program:
    home = os.environ.get("CUDA_HOME")
    where = (
      f"in CUDA_HOME ({home})" if home else "on PATH or in /usr/local/cuda"
    )
    raise errors.BuildError(
      f"A CUDA build needs nvcc, and there is none {where}. Install the CUDA "
      "toolkit and set CUDA_HOME to its folder, or build without CUDA."
    )
  # nvcc may be a wrapper script, so it has to tell where its toolkit is.
  plan = compiler.run(
    [program, "--dryrun", "-c", "-x", "cu", os.devnull]
  ).stdout
  version = re.search(
    r", V([\d.]+)", compiler.run([program, "--version"]).stdout
  )
  if not version:
    raise errors.BuildError(f"{program} does not work. Reinstall it.\n{plan}")
  folders = [
    *re.findall(r'"-[IL]([^"]+)"', plan),
    "/usr/include",
    f"/usr/lib/{os.uname().machine}-linux-gnu",
  ]
  supported = re.findall(
    r"\d+", compiler.run([program, "--list-gpu-arch"]).stdout
  )
  return Toolkit(
    nvcc=os.path.abspath(program),
    version=version[1],
    include=os.path.dirname(_toolkit_file(program, folders, "cuda_runtime.h")),
    runtime=_toolkit_file(program, folders, "libcudart_static.a"),
    architectures=architecture_flags(
      os.environ.get("TF_CUDA_COMPUTE_CAPABILITIES", ""), supported
    ),
  )


def _toolkit_file(nvcc: str, folders: Sequence[str], name: str) -> str:
  for folder in folders:
    if os.path.exists(path := os.path.join(os.path.realpath(folder), name)):
      return path
  raise errors.BuildError(
    f"The toolkit of {nvcc} lacks {name}. Install the CUDA runtime's "
    "development files, or set CUDA_HOME to a whole toolkit."
  )


def architecture_flags(text: str, supported: Sequence[str]) -> list[str]:
  """Turns the text of TF_CUDA_COMPUTE_CAPABILITIES into nvcc's flags.

  As in TensorFlow, `sm_80` asks for machine code, and `8.0` or `compute_80` for
  machine code and PTX.
  """
  flags = []
  for item in re.findall(r"[^\s,;]+", text.strip() or _DEFAULT_CAPABILITIES):
    parts = re.fullmatch(r"(sm_|compute_|)(\d+)\.?(\d)([af]?)", item.lower())
    if not parts or parts[2] + parts[3] not in supported:
      raise errors.BuildError(
        f"TF_CUDA_COMPUTE_CAPABILITIES holds {item!r}, which this nvcc cannot "
        "build for. List, with commas, some of: "
        + ", ".join(f"sm_{number}" for number in supported)
      )
    number = "".join(parts.groups()[1:])
    flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
    if parts[1] != "sm_":
      flags.append(f"-gencode=arch=compute_{number},code=compute_{number}")
  return list(dict.fromkeys(flags))


def preprocessor_flags(copts: Sequence[str]) -> list[str]:
  """Returns the -D, -U and -I of a host compiler's flags, as nvcc takes them."""
  kinds = ("-D", "-U", "-I")
  words = iter(copts)
  return [
    word + next(words, "") if word in kinds else word
    for word in words
    if word.startswith(kinds)
  ]


def _unsplit(flags: Sequence[str]) -> Iterator[str]:
  """Keeps nvcc from reading a macro or a folder with commas as a list."""
  for before, flag in itertools.pairwise(["", *flags]):
    if flag.startswith("-D"):
      yield flag.replace(",", "\\,")
    elif before == "-isystem":
      yield f'"{flag}"'
    elif flag.startswith("-I"):
      yield f'-I"{flag[2:]}"'
    else:
      yield flag


def compile_object(
  toolkit: Toolkit,
  wheel_cuda_version: str,
  flags: Sequence[str],
  source: str,
  output: str,
  only_when_compiling: Sequence[str] = (),
) -> str:
  """Compiles one CUDA source, and returns nvcc's warnings.

  Args:
    toolkit: The toolkit to use.
    wheel_cuda_version: `Wheel.cuda_version`.
    flags: The C++ standard, host compiler, macros and include folders.
    source: The file to compile.
    output: The object file to write.
    only_when_compiling: Flags that would disturb a run of the preprocessor alone.
  """
  for word in [*flags, source, output]:
    if re.search(r"[$`\n\\]" if word.startswith("-D") else r'[$`\n"\\]', word):
      raise errors.BuildError(
        f"nvcc would pass {word!r} through a shell. In a CUDA build, remove $, ` "
        "and backslashes from macros and paths, and quotes from paths."
      )
  command = [toolkit.nvcc, "-x", "cu", "--expt-relaxed-constexpr"]
  command += _unsplit(flags)
  wanted = wheel_cuda_version.partition(".")[0]
  if wanted and wanted != toolkit.version.partition(".")[0]:
    # cudaDeviceProp differs between major releases, so TensorFlow's launch
    # helpers would compile, and then misread the wheel's copy of it.
    headers = compiler.run([*command, "-M", source]).stdout
    if re.search(r"/(tensorflow/core/|unsupported/Eigen/)", headers):
      raise errors.BuildError(
        f"{source} includes TensorFlow's headers, so it needs the CUDA release "
        f"of the wheel, {wheel_cuda_version}, but {toolkit.nvcc} is CUDA "
        f"{toolkit.version}. Set CUDA_HOME to a CUDA {wanted} toolkit, or keep "
        "TensorFlow's and Eigen's headers out of CUDA sources."
      )
  result = compiler.run(
    [
      *command,
      *toolkit.architectures,
      *only_when_compiling,
      *("-O2", "-Xcompiler=-fPIC", "-c", source, "-o", output),
    ]
  )
  if result.returncode:
    pathlib.Path(output).unlink(missing_ok=True)
    message = result.stdout
    if not wanted and "third_party/gpus/cuda" in message:
      message += (
        "\ntensorflow-cpu lacks the third_party/gpus/cuda headers. Build "
        "against the `tensorflow` wheel instead."
      )
    raise errors.BuildError(message)
  return result.stdout
