"""Measures the checkers: the share of small mutations of sound ops that they catch.

SEED in the environment is that of `opkit check`.
"""

import collections
import dataclasses
import inspect
import os
import pathlib
from collections.abc import Iterator

from tools.benchmarks import needs
from tools.benchmarks.mutation import judge, mutants
from tools.benchmarks.mutation.subjects import python_side

from tf_opkit._check.fuzz import launch
from tf_opkit._check.fuzz.request import Request

_SUBJECTS = "tools/benchmarks/mutation/subjects"
_HEAD = f'#include "{_SUBJECTS}/subject.h"\n#define SCOPE planted\n'
_BUILT_IN = """
  Abs AddN AddV2 ArgMax AvgPool BatchMatMulV2 BiasAdd Cast Ceil ClipByValue ConcatV2
  Cos Cross Cumsum Elu Erf Exp ExpandDims Floor GatherV2 L2Loss LeakyRelu Log
  LogSoftmax MatMul Max Maximum Mean Mul Pack Pad Pow Prod RealDiv Relu Relu6 Reshape
  ReverseV2 Round Rsqrt SelectV2 Sigmoid Sign Softmax Softplus Sqrt SquaredDifference
  Sum Tanh Transpose
""".split()  # noqa: SIM905

# A variant, the part that was mutated, and how. The last is None for an original.
_Case = tuple[judge.Variant, str, mutants.Mutant | None]


def _cases(file: pathlib.Path) -> Iterator[_Case]:
  name = file.name.partition(".")[0]
  function = getattr(python_side, f"{name}_gradient", None)
  sound = judge.Variant(
    name.title().replace("_", ""),
    file.read_text(encoding="utf-8"),
    inspect.getsource(function) if function else "",
    python_side.SAMPLES[name],
    getattr(python_side, name),
  )
  yield sound, "", None
  part = "GPU kernels" if ".cu" in file.suffixes else "CPU kernels"
  for mutant in mutants.of(sound.kernel, mutants.CXX):
    yield dataclasses.replace(sound, kernel=mutant.text), part, mutant
  for mutant in mutants.of(sound.gradient, mutants.PYTHON):
    yield dataclasses.replace(sound, gradient=mutant.text), "Gradients", mutant


def print_results(results: list[tuple[_Case, str]]) -> None:
  """Prints the shares by kind, each miss and each false alarm. None is left out."""
  counts = collections.defaultdict[str, list[str]](list)
  notes = []
  for (variant, part, mutant), verdict in results:
    if mutant is None:
      notes += [f"False alarm: {variant.op}: {verdict}"] if verdict else []
      continue
    counts[f"{part}: {mutant.kind}"].append(verdict)
    if not verdict:
      notes.append(f"Missed: {variant.op}, line {mutant.line}: {mutant.where}")
  rows = dict(sorted(counts.items()))
  rows["All"] = [x for found in counts.values() for x in found]
  print(
    "| Mutants | Count | `opkit check` | With `check_op` |\n|---|---|---|---|"
  )
  for title, found in rows.items():
    alone = sum(x.startswith("opkit check") for x in found) / len(found)
    both = sum(map(bool, found)) / len(found)
    print(f"| {title} | {len(found)} | {alone:.0%} | {both:.1%} |")
  print("", *notes, sep="\n")


def run() -> None:
  """Prints the table."""
  print("\n### Mutations that the checkers catch\n")
  root = pathlib.Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
  seed, results = int(os.environ.get("SEED", "0")), list[tuple[_Case, str]]()
  files = sorted((root / _SUBJECTS).glob("*.cc"))
  for has_gpu in (False, True) if needs.nvcc("the GPU kernels") else (False,):
    chosen = [file for file in files if (".cu" in file.suffixes) == has_gpu]
    cases = [case for file in chosen for case in _cases(file)]
    head = f"#define EIGEN_USE_GPU\n{_HEAD}" if has_gpu else _HEAD
    variants = [variant for variant, _, _ in cases]
    found = judge.verdicts(
      variants, head, has_gpu, seed, include_dirs=[str(root)]
    )
    results += zip(cases, found, strict=True)
  print_results(results)
  report = launch.run(Request("", _BUILT_IN, seed=seed))
  passed = sum(row.status == "passed" for row in report.ops)
  print(f"\nOf {len(_BUILT_IN)} of TensorFlow's own ops, {passed} passed.")
  for finding in report.errors:
    print(f"{finding.op}: {finding.message} [{finding.check}]")
