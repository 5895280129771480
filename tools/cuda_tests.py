"""Runs each CUDA launcher's standalone test and benchmark. Needs only nvcc."""

import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

_ROOT = pathlib.Path(__file__).absolute().parents[1]
_SKIPPED = 77  # As in tf_ops/common/launch_testing.cu.h.


def _run(test: pathlib.Path, program: str) -> int:
  launcher = test.with_name(test.name.replace("_test", ""))
  build = ["nvcc", "-std=c++17", "-O2", "-x", "cu", f"-I{_ROOT}", "-o", program]
  status = subprocess.call([*build, launcher, test]) or subprocess.call(
    program, env=os.environ | {"OPKIT_BENCHMARK": "1"}
  )
  if status:
    return status
  if not shutil.which("compute-sanitizer"):
    print("SKIPPED under compute-sanitizer, which is not on PATH.")
    return 0
  return subprocess.call(["compute-sanitizer", "--error-exitcode=1", program])


def main() -> None:
  """Exits with an error if any test fails."""
  if not shutil.which("nvcc"):
    sys.exit("There is no nvcc on PATH. Add the CUDA toolkit's bin folder.")
  results = []
  with tempfile.TemporaryDirectory() as folder:
    for test in sorted(_ROOT.glob("tf_ops/**/*_test.cu.cc")):
      print(test.relative_to(_ROOT), flush=True)
      results.append(_run(test, f"{folder}/test"))
  passed, skipped = results.count(0), results.count(_SKIPPED)
  failed = len(results) - passed - skipped
  print(f"CUDA launchers: {passed} passed, {failed} failed, {skipped} skipped")
  sys.exit(bool(failed))


if __name__ == "__main__":
  main()
