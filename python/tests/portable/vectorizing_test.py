"""Plain loops are vectorized with the flags that every build passes."""

import pathlib
import platform
import re
import shutil
import subprocess

from absl.testing import absltest, parameterized

from tf_opkit._toolchain import compiler, target
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan

EACH = (
  "c.ParallelFor(n, [=](int64_t i) {{ const float v = x[i]; y[i] = {}; }});"
)
ROWS = (
  "c.ParallelFor(n, [=](opkit::Row row) {{ const int64_t at = row * n; {} }});"
)
FUNCTIONS = [
  "Exp",
  "Expm1",
  "Log",
  "Log1p",
  "Tanh",
  "Sigmoid",
  "Erf",
  "Sqrt",
  "Rsqrt",
  "Sin",
  "Cos",
  "Floor",
]
# Each body multiplies, and does so in no other loop. It has x, y and z of a type.
BODIES = {
  **{
    name: ("float", EACH.format(f"v * opkit::{name}(v)")) for name in FUNCTIONS
  },
  "Pow": ("float", EACH.format("v * opkit::Pow(v, z[i])")),
  "Nested": ("float", EACH.format("v < -1 ? v * v : v > 1 ? 3 * v : v / 2")),
  "Sqrtf": ("float", EACH.format("v * std::sqrt(v) + std::floor(v)")),
  "Convert": ("float", EACH.format("v * int32_t(v)")),
  "Half": ("opkit::Half", EACH.format("z[i] > 0 ? v : v * z[i]")),
  "BFloat16": ("opkit::BFloat16", EACH.format("z[i] > 0 ? v : v * z[i]")),
  "Inner": (
    "float",
    ROWS.format(
      "for (int64_t j = 0; j < n; ++j) y[at + j] = x[at + j] * z[j];"
    ),
  ),
  "Dot": (
    "opkit::Half",
    ROWS.format(
      "y[row] = opkit::ReduceSum(n, [=](int64_t j) { return x[at + j] * z[j]; });"
    ),
  ),
  "Largest": (
    "float",
    ROWS.format(
      "y[row] = row.ReduceMax(n, [=](int64_t j) { return x[at + j] * z[j]; });"
    ),
  ),
  "Weights": (
    "float",
    "c.ParallelSum(n, opkit::Into(y), [=](int64_t i, auto sum) { for (int64_t j = 0; j < n; ++j) sum[j] += x[i * n + j] * z[i]; });",
  ),
}
# For each copy of a loop, a product of whole vectors.
PRODUCTS = {
  "x86_64": {"Avx2": r"vmulps\s.*ymm", "Avx512": r"vmulps\s.*zmm"},
  "aarch64": {"AnyCpu": r"fmul\s+v\d+\.[24]s"},
}


def scalar_loops(plan, machine, folder):
  """Names each of BODIES that a plan's compiler leaves scalar."""
  text = '#include <cmath>\n#include "opkit/op.h"\n' + "".join(
    f"void Try{name}(opkit::Context& c, opkit::Input<{of}> x, opkit::Input<{of}> z,"
    f" opkit::Output<{of}> y, int64_t n) {{ {body} }}\n"
    for name, (of, body) in BODIES.items()
  )
  (source := pathlib.Path(folder, "loops.cc")).write_text(text)
  command = [*plan.compile(str(source), None), "-g0", "-S", "-o", f"{source}.s"]
  subprocess.check_call(command)
  assembly = pathlib.Path(f"{source}.s").read_text()
  functions = re.findall(
    r'(?ms)^"?(_Z\w*RangeOf[\w$]+)"?:(.*?)\.(?:cfi|seh)_endproc', assembly
  )
  return [
    f"{name} in {copy}"
    for name in BODIES
    for copy, product in PRODUCTS[machine].items()
    if not any(
      copy in symbol
      and f"{len(name) + 3}Try{name}" in symbol
      and re.search(product, code)
      for symbol, code in functions
    )
  ]


class VectorizingTest(parameterized.TestCase):
  @parameterized.parameters(
    ("g++", platform.machine()), ("aarch64-linux-gnu-g++", "aarch64")
  )
  def test_each_loop_multiplies_vectors(self, program, machine):
    if not shutil.which(program) or machine not in PRODUCTS:
      self.skipTest(f"there is no {program} for a CPU that this test knows")
    options = BuildOptions(portable=True).with_our_headers()
    plan = Plan(target.PORTABLE, compiler.identified([program]), options)
    self.assertEmpty(scalar_loops(plan, machine, self.create_tempdir()))


if __name__ == "__main__":
  absltest.main()
