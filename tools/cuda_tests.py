"""Runs the standalone CUDA tests on the simulated GPU and on a real one.

Each must pass on both, and print the same. On a real GPU it also runs the
benchmarks, compute-sanitizer, and portable ops in whichever of JAX and PyTorch is
installed. It needs nvcc and g++, but no TensorFlow or Bazel.
"""

import dataclasses
import difflib
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent import futures

_ROOT = pathlib.Path(__file__).absolute().parents[1]
sys.path.insert(0, str(_ROOT / "python"))

from tf_opkit import _layout
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import (
  commands,
  compiler,
  cuda,
  nvcc,
  simulated,
  streams,
  target,
)

_SKIPPED = 77  # As in tf_ops/common/launch_testing.cu.h.
_FROM_AMPERE = ("-arch=sm_80", "-gencode=arch=compute_80,code=sm_90")
_ONLY_SIMULATED = "defects_test.cu.cc"
_NEEDS_TWO_GPUS = "devices_test.cu.cc"


def _tool(*command: object) -> None:
  if (result := commands.run(list(map(str, command)))).returncode:
    raise BuildError(result.stdout)


class _Builder:
  """Builds programs in a folder."""

  def __init__(self, folder: pathlib.Path) -> None:
    self._folder, self._host = folder, compiler.find()
    self.toolkit = cuda.find(
      dataclasses.replace(target.PORTABLE, machine=os.uname()[4])
    )
    (stubs := folder / "stubs.c").write_text(
      simulated.stubs_source(self.toolkit.runtime)
    )
    sources = sorted(_layout.PACKAGE.glob("_simulator/runtime/*.cc"))
    with futures.ThreadPoolExecutor(os.cpu_count()) as pool:
      ours = pool.map(self._compile, map(pathlib.Path, streams.SOURCES))
      self._simulator = list(pool.map(self._compile, [stubs, *sources]))
      self._streams = [*ours, streams.link_flag()]

  def _compile(self, source: pathlib.Path) -> pathlib.Path:
    language = ["-xc"] if source.suffix == ".c" else ["-std=c++17", "-O2"]
    flags = ["-fPIC", "-isystem", self.toolkit.include, *language, "-c", source]
    _tool(
      *self._host.command,
      *flags,
      "-o",
      output := self._folder / f"{source.name}.o",
    )
    return output

  def build(self, test: pathlib.Path, is_simulated: bool) -> pathlib.Path:
    """Returns the program of a test and of the source that it is named after."""
    program = (
      self._folder / f"{test.name}.{'simulated' if is_simulated else 'real'}"
    )
    toolkit = dataclasses.replace(self.toolkit, is_simulated=is_simulated)
    if test.parent.name == "simulator":  # They use what older GPUs lack.
      toolkit = dataclasses.replace(toolkit, architectures=_FROM_AMPERE)
    sources = [test, test.with_name(test.name.replace("_test", ""))]
    objects: list[object] = []
    for source in filter(pathlib.Path.exists, sources):
      host_flags = ["-std=c++17", "-ccbin", self._host.path]
      job = nvcc.Job(
        toolkit, "", host_flags, [f"-I{_ROOT}"], ["-w"], [], str(source)
      )
      job.run(output := f"{program}.{len(objects)}.o", commands.run)
      objects.append(output)
    objects += self._streams
    objects += self._simulator if is_simulated else [toolkit.runtime]
    _tool(
      *self._host.command, *objects, *cuda.RUNTIME_LINK_FLAGS, "-o", program
    )
    return program


def _on_real_gpu(
  program: pathlib.Path, expected: str, has_benchmark: bool
) -> int:
  """Returns the exit status, or 1 if the output differs from the simulated GPU's."""
  result = commands.run([str(program)])
  if result.returncode:
    failures = [x for x in result.stdout.splitlines(True) if "FAILED" in x]
    print("".join(failures) or result.stdout[-2000:], end="")
    return result.returncode
  lines = expected.splitlines(True), result.stdout.splitlines(True)
  if differences := "".join(
    difflib.unified_diff(*lines, "simulated", "real", n=0)
  ):
    print(differences, end="")
    return 1
  if not has_benchmark:
    return 0
  status = subprocess.call(program, env=os.environ | {"OPKIT_BENCHMARK": "1"})
  if status or not shutil.which("compute-sanitizer"):
    return status
  return subprocess.call(["compute-sanitizer", "--error-exitcode=1", program])


def _run(builder: _Builder, test: pathlib.Path) -> tuple[int, int | None]:
  """Returns the test's status on the simulated GPU, and on a real one if it applies."""
  print(test.relative_to(_ROOT), flush=True)
  kinds = [True] if test.name == _ONLY_SIMULATED else [True, False]
  with futures.ThreadPoolExecutor() as pool:
    programs = list(pool.map(lambda kind: builder.build(test, kind), kinds))
  result = commands.run([str(programs[0])])
  if result.returncode:
    print(result.stdout, end="")
  if not programs[1:]:
    return result.returncode, None
  has_benchmark = test.parent.name != "simulator"
  return result.returncode, _on_real_gpu(
    programs[1], result.stdout, has_benchmark
  )


def _in_host(host: str) -> int:
  """Returns the status of portable ops in "jax" or "torch", on a real GPU."""
  if not cuda.has_gpu():
    return _SKIPPED
  return subprocess.call(
    [sys.executable, "-m", "tests.portable.real_gpu", host],
    cwd=_ROOT / "python",
  )


def _summary(title: str, statuses: Sequence[int]) -> int:
  """Prints a line, and returns how many failed."""
  passed, skipped = statuses.count(0), statuses.count(_SKIPPED)
  failed = len(statuses) - passed - skipped
  print(f"{title}: {passed} passed, {failed} failed, {skipped} skipped")
  return failed


def main() -> None:
  """Exits with an error if any test fails. Arguments choose tests by name."""
  patterns = ["tf_ops/**/*_test.cu.cc", "python/tests/simulator/*_test.cu.cc"]
  tests = [test for pattern in patterns for test in sorted(_ROOT.glob(pattern))]
  tests = [
    x for x in tests if any(word in x.name for word in sys.argv[1:] or [""])
  ]
  if not tests:
    sys.exit(f"No test has {' or '.join(sys.argv[1:])} in its name.")
  with tempfile.TemporaryDirectory() as folder:
    builder = _Builder(pathlib.Path(folder))
    print(f"With nvcc {builder.toolkit.version}", flush=True)
    results = [_run(builder, test) for test in tests]
  failed = _summary("Simulated GPU", [status for status, _ in results])
  failed += _summary("Real GPU", [x for _, x in results if x is not None])
  if not sys.argv[1:]:
    failed += _summary(
      "JAX and PyTorch", [_in_host(x) for x in ("jax", "torch")]
    )
  skipped = {
    test.name
    for test, (_, real) in zip(tests, results, strict=True)
    if real == _SKIPPED
  }
  if cuda.has_gpu() and skipped - {_NEEDS_TWO_GPUS}:
    sys.exit("This machine has a GPU, but CUDA finds none. Check the driver.")
  sys.exit(bool(failed))


if __name__ == "__main__":
  try:
    main()
  except BuildError as error:
    sys.exit(str(error))
