"""Compiles one CUDA source."""

import dataclasses
import itertools
import os
import pathlib
import re
import shlex
import tempfile
import zlib
from collections.abc import Iterator, Sequence

from tf_opkit._errors import BuildError
from tf_opkit._toolchain import (
  commands,
  cuda,
  messages,
  simulated,
)
from tf_opkit._toolchain.flags import LINE_NUMBERS
from tf_opkit._toolchain.ptx import embedding, resources

_RELOCATABLE = re.compile("(-rdc|--relocatable-device-code)[= ]true|-dc( |$)")
_OLD_STANDARD = re.compile(r"\0--?std[=\0]c\+\+(03|11|14)\b")
_GUARD = pathlib.Path(__file__).with_name("cuda_guard.h")
_WITH_VALUE = (
  *("-D", "-U", "-I", "-idirafter", "-imacros", "-include", "-iquote"),
  *("-isystem", "-Xpreprocessor"),
)
# nvcc passes generated code to the host compiler, which these flags would make fail.
_NOT_FOR_HOST = re.compile(r"-W(?!a,|p,)|-pedantic|-flto|-std=[a-z]+\d")


def _grouped(copts: Sequence[str]) -> Iterator[tuple[str, str]]:
  """Yields each flag, with the next word if that is its value."""
  words = iter(copts)
  for word in words:
    yield word, next(words, "") if word in _WITH_VALUE else ""


def preprocessor_flags(copts: Sequence[str]) -> list[str]:
  """Returns the -D, -U and -I flags among `copts`, in the form that nvcc accepts."""
  return [
    flag + value
    for flag, value in _grouped(copts)
    if flag.startswith(("-D", "-U", "-I"))
  ]


def for_cpu_code(copts: Sequence[str]) -> list[str]:
  """Returns nvcc flags that forward the rest of `copts` to the host compiler."""
  found = []
  for flag, value in _grouped(copts):
    if flag.startswith(("-D", "-U", "-I")) or _NOT_FOR_HOST.match(flag):
      continue
    if flag in ("-include", "-isystem"):
      found += [flag, value]
    elif standard := re.fullmatch(r"-std=(?:c|gnu)\+\+(\w+)", flag):
      found += ["-std=c++20"] if standard[1].startswith("2") else []
    else:
      found += [f"-Xcompiler={shlex.quote(x)}" for x in (flag, value) if x]
  return found


def _without_old_standard(nvcc_opts: Sequence[str]) -> list[str]:
  """Drops a C++ standard that is older than TensorFlow's headers need."""
  joined = "".join(f"\0{word}" for word in nvcc_opts)
  return _OLD_STANDARD.sub("", joined).split("\0")[1:]


def _escape_commas(flags: Sequence[str]) -> Iterator[str]:
  """Keeps nvcc from reading a macro or a folder with commas as a list."""
  for before, flag in itertools.pairwise(["", *flags]):
    if flag.startswith("-D") or flag.startswith("-Xcompiler="):
      yield flag.replace(",", "\\,")
    elif before in ("-include", "-isystem"):
      yield f'"{flag}"'
    elif flag.startswith("-I"):
      yield f'-I"{flag[2:]}"'
    else:
      yield flag


@dataclasses.dataclass(frozen=True)
class Job:
  """The compilation of one CUDA source.

  Attributes:
    toolkit: The toolkit to use.
    wheel_cuda_version: `Target.cuda_version`.
    host_flags: The C++ standard and the host compiler.
    flags: Macros, include folders and host flags, with no comma escaped.
    nvcc_opts: The user's flags, as nvcc takes them.
    final_flags: Flags that come last, to override the user's.
    source: The file to compile.
    seed: The source's path within its project. If it is set, the object file does not
      depend on where the project is.
  """

  toolkit: cuda.Toolkit
  wheel_cuda_version: str
  host_flags: Sequence[str]
  flags: Sequence[str]
  nvcc_opts: Sequence[str]
  final_flags: Sequence[str]
  source: str
  seed: str = ""

  def run(self, output: str, run: commands.Run, depfile: str = "") -> str:
    """Writes the object file and the depfile, if any. Returns nvcc's warnings."""
    self._check_arguments(output)
    start = [self.toolkit.nvcc, "-x", "cu", "--expt-relaxed-constexpr"]
    start += self.host_flags
    command = [
      *start,
      *_escape_commas(self.flags),
      *self._options(),
      *self.final_flags,
    ]
    self._check_release(command, run)
    # nvcc names private symbols after the main file's path, and its own process id.
    is_seeded = bool(self.seed) and self._version >= (12, 9)
    main = os.devnull if is_seeded else self.source
    command += ["-Xcompiler=-fPIC", "-c", main, "-o", output]
    command += self._guard(command, run)
    if is_seeded:
      number = zlib.crc32(os.fsencode(self.seed))
      command += ["-include", f'"{self.source}"', f"-frandom-seed={number}"]
    command += ["-MD", "-MF", depfile] if depfile else []
    if not self.toolkit.is_simulated:
      result = run(command)
    else:
      with tempfile.TemporaryDirectory(dir=os.path.dirname(output)) as kept:
        result = run(
          [*command, "--resource-usage", "--keep", "--keep-dir", kept]
        )
        if not result.returncode:
          ptx = next(pathlib.Path(kept).glob("*.ptx"))
          embedding.embed(ptx, result.stdout, output, run)
      result = result._replace(stdout=resources.without_report(result.stdout))
    if not result.returncode:
      return result.stdout
    trial = run([*start, "-include=functional", "-c", os.devnull, "-o", output])
    if trial.returncode:
      printed = trial.stdout.strip().splitlines() or ["it printed nothing"]
      cause = next(
        (x for x in printed if re.search("error|fatal", x)), printed[0]
      )
      raise cuda.UnsuitableError(
        f"{self.toolkit.nvcc} (CUDA {self.toolkit.version}) cannot compile even "
        f"an empty file with {self.host_flags[-1]}: {cause.strip()}. Set "
        "CUDA_HOME to a newer toolkit, or CC to a compiler that this nvcc supports."
      )
    raise BuildError(messages.of_failure(result.stdout, command, []))

  @property
  def _version(self) -> tuple[int, ...]:
    return tuple(map(int, self.toolkit.version.split(".")[:2]))

  def _options(self) -> list[str]:
    options = [
      "-Wno-deprecated-gpu-targets",
      *_without_old_standard(self.nvcc_opts),
    ]
    if self.toolkit.is_simulated:
      options = simulated.nvcc_flags(options)
      for_host = ",".join([*LINE_NUMBERS, "-fno-optimize-sibling-calls"])
      options += ["-lineinfo", f"-Xcompiler={for_host}"]
    elif not any(map(simulated.ARCHITECTURE_FLAG.match, options)):
      options += self.toolkit.architectures
    given = [*options, *self.flags]
    if not any(re.match(r"(-Xcompiler=)?-O|--optimize", x) for x in given):
      options.append("-O2")
    return options

  def _guard(self, command: Sequence[str], run: commands.Run) -> list[str]:
    """Returns flags that include cuda_guard.h and tell it the GPU architectures."""
    major, minor = self._version
    flags = ["-include", f'"{_GUARD}"']
    flags.append(f"-DOPKIT_CUDA_VERSION={1000 * major + 10 * minor}")
    if self.toolkit.is_simulated:
      return [*flags, "-DOPKIT_SIMULATED"]
    steps = run([*command, "--dryrun"]).stdout
    for name, image in [
      ("MACHINE_CODE", "kind=elf,sm=|profile=sm_"),
      ("PTX", "kind=ptx,sm=|profile=compute_"),
    ]:
      numbers = " ".join(re.findall(rf"(?:{image})(\d+[af]?)", steps))
      flags.append(f'-DOPKIT_{name}="{numbers}"')
    return flags

  def _check_arguments(self, output: str) -> None:
    for word in [*self.flags, *self.nvcc_opts, self.source, output]:
      if re.search(
        r"[$`\n\\]" if word.startswith("-D") else r'[$`\n"\\]', word
      ):
        raise BuildError(
          f"nvcc would pass {word!r} through a shell. In a CUDA build, remove $, ` "
          "and backslashes from macros, flags and paths, and quotes from flags and "
          "paths."
        )
    if _RELOCATABLE.search(" ".join(self.nvcc_opts)):
      raise BuildError(
        "nvcc_opts asks for relocatable device code, which needs a device link "
        "that is not supported. Include the sources that call each other's "
        "__device__ functions in one file."
      )

  def _check_release(self, command: Sequence[str], run: commands.Run) -> None:
    # cudaDeviceProp differs between major releases, so TensorFlow's launch
    # helpers would compile, and then misread the wheel's copy of it.
    wanted = self.wheel_cuda_version.partition(".")[0]
    if wanted and int(wanted) != self.toolkit.release:
      headers = run([*command, "-M", self.source]).stdout
      if re.search(r"/(tensorflow/core/|unsupported/Eigen/)", headers):
        raise cuda.UnsuitableError(
          f"{self.source} includes TensorFlow's headers, so it needs the CUDA "
          f"release of the wheel, {self.wheel_cuda_version}, but "
          f"{self.toolkit.nvcc} is CUDA {self.toolkit.version}. Run `opkit "
          f"install-nvcc`, set CUDA_HOME to a CUDA {wanted} toolkit, or keep "
          "TensorFlow's and Eigen's headers out of CUDA sources."
        )
