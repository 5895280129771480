"""`opkit bench` names planted slow-downs, and finds none in our own GPU code."""

import json
import os
import pathlib
import re
import unittest.mock

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import pages, support
from tf_opkit._bench import gpu, gpu_runs
from tf_opkit._bench.benchmark import benchmark_op
from tf_opkit._simulator import counters, placement
from tf_opkit._toolchain import simulated
from tf_opkit.examples import cuda_op, rms_norm, swiglu

os.environ["OPKIT_CACHE"] = support.CACHE

SOURCE = pathlib.Path(__file__).with_name("slowdowns.cu.cc")
# Each case, its kind of slow-down, and its line.
PLANTED = [
  (found[1], found[2], number)
  for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
  if (found := re.search(r"// (\w+): ([a-z-]+)$", line))
]
LOOPS = """
#include <string_view>
#include "opkit/op.h"
using opkit::Row;
template <typename T>
void Loop(opkit::Context& context, opkit::Input<T, 2> x, opkit::Output<T, 2> y, std::string_view kind) {
  const int64_t n = x.dim(0), d = x.dim(1);
  if (kind == "elements")
    context.ParallelFor(x.size(), OPKIT_LAMBDA([=](int64_t i) { y[i] = opkit::Tanh(x[i]); }));
  if (kind == "rows") context.ParallelFor(n, OPKIT_LAMBDA([=](Row row) {
    const float most = row.ReduceMax(d, [=](int64_t j) { return x(row, j); });
    const float least = row.ReduceMin(d, [=](int64_t j) { return x(row, j); });
    const float sum = row.ReduceSum(d, [=](int64_t j) { return x(row, j); });
    row.ForEach(d, [=](int64_t j) { y(row, j) = (x(row, j) - least) / (most + sum); });
  }), d);
  if (kind == "columns") context.ParallelSum(n, opkit::Into(y), OPKIT_LAMBDA([=](Row row, auto sum) {
    row.ForEach(d, [=](int64_t j) { sum[j] += x(row, j); });
  }), d);
  if (kind == "total") context.ParallelSum(x.size(), opkit::Into(y), OPKIT_LAMBDA([=](int64_t i, auto sum) {
    sum[0] += x[i];
  }));
}
OPKIT_OP("Loop").Input("x: T").Output("y: T").Attr("T: {float, half}").Attr("kind: string")
    .Shape([](opkit::Shapes& shapes) {
      const std::string_view kind = shapes.Attr<std::string_view>("kind");
      const opkit::Shape x = shapes.Input(0);
      shapes.SetOutput(0, kind == "total" ? opkit::Shape{1, 1} : kind == "columns" ? opkit::Shape{1, x[1]} : x);
    })
    .Kernels(OPKIT_EACH(Loop, float, opkit::Half)).OnGpu();
"""
FLIP = """
#include "opkit/op.h"
void Flip(opkit::Context& context, opkit::Input<float, 2> x, opkit::Output<float, 2> y) {
  const int64_t n = x.dim(0);
  context.ParallelFor(x.size(), OPKIT_LAMBDA([=](int64_t i) { y[i] = x(i % n, i / n); }));
}
OPKIT_OP("Flip").Input("x: float").Output("y: float").Kernels(Flip).OnGpu()
    .Shape([](opkit::Shapes& s) { s.SetOutput(0, {s.Input(0)[1], s.Input(0)[0]}); });
"""


def report(function, *arguments):
  with tf.device("GPU:0"), counters.collect() as launches:
    function(*arguments)
  return gpu.kernels(launches)


def random(*shape, dtype=np.float32):
  return np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(dtype)


class TestCase(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    if not simulated.is_on():
      self.skipTest("it needs the simulated GPU")


class PlantedTest(TestCase):
  def kernel(self, name, is_slow):
    (found,) = report(
      tf_opkit.load_sources(SOURCE).slowdown, random(128 * 128), name, is_slow
    )
    return found

  @parameterized.parameters(*PLANTED)
  def test_names_a_slowdown_first_and_none_in_its_twin(self, name, kind, line):
    text = gpu.text([slow := self.kernel(name, True)])
    worst = slow.slowdowns[0]
    self.assertEqual(worst.slowdown, kind, text)
    if worst.place:
      self.assertEndsWith(worst.place, f"{SOURCE.name}:{line}", text)
    self.assertIn(f"\n[{kind}] ", text)
    self.assertEndsWith(
      gpu.text([self.kernel(name, False)]), "No slow-down was found."
    )

  @parameterized.parameters(
    ("Transpose", "sectors per store", 32, 4),
    ("Fields", "sectors per load", 16, 4),
    ("Tile", "passes per shared access", 32, 1),
    ("Total", "passes per atomic", 32, 1),
    ("Total", "atomics on one address", 128 * 128, 128 * 128 / 32),
    ("Weigh", "addresses per constant load", 32, 1),
    ("Parity", "divergent branches in %", 100, 0),
    # Three blocks of 48,000 bytes fit in 164 KB, and each has two warps.
    ("Stage", "occupancy in %", 100 * 6 / 64, 100),
  )
  def test_the_figures(self, name, measure, found, ideal):
    listed = self.kernel(name, True).slowdowns
    self.assertIn(
      (measure, found, ideal), [(x.name, x.found, x.ideal) for x in listed]
    )


class OurKernelsTest(TestCase):
  def check(self, function, *arguments):
    """Every line is coalesced and free of conflicts, however little it runs."""
    self.assertNotEmpty(kernels := report(function, *arguments))
    text = gpu.text(kernels)
    self.assertNotIn("_ZN", text)
    for kernel in kernels:
      self.assertEmpty(kernel.slowdowns, text)
      for x in kernel.lines:
        if x.name.startswith(("sectors", "passes")):
          self.assertEqual(x.found, x.ideal, text)

  @parameterized.product(
    kind=["elements", "rows", "columns", "total"],
    dtype=[np.float32, np.float16],
  )
  def test_loops(self, kind, dtype):
    self.check(
      tf_opkit.load_inline(LOOPS).loop, random(128, 256, dtype=dtype), kind
    )

  @parameterized.product(dtype=[np.float32, np.float16])
  def test_swiglu(self, dtype):
    x = random(128, 256, dtype=dtype)
    self.check(swiglu.swi_glu, x, x)
    self.check(swiglu.swi_glu_grad, x, x, x)

  @parameterized.product(dtype=[np.float32, np.float16])
  def test_rms_norm(self, dtype):
    x = random(128, 256, dtype=dtype)
    self.check(rms_norm.rms_norm, x, x[0])
    self.check(rms_norm.rms_norm_grad, x, x[0], x, 1e-6)

  def test_cuda_map(self):
    self.check(cuda_op.add_one, np.arange(1 << 15, dtype=np.int32))


class BenchTest(TestCase):
  def benchmark(self):
    return benchmark_op(
      swiglu.swi_glu,
      [(random(64, 64), random(64, 64))],
      lambda gate, up: gate / (1 + np.exp(-gate)) * up,
      sizes=[],
      hosts=["tensorflow"],
      seconds=0.2,
    )

  def test_counts_both_passes_and_times_only_the_cpu(self):
    found = self.benchmark()
    self.assertLen(found.gpu[0].kernels, 2)
    self.assertEqual({row.host for row in found.rows}, {"TensorFlow"})
    self.assertRegex(str(found), r"swiglu.cc:\d+ +sectors per load +4 +4\n")

  def test_a_gpu_that_passes_for_a_real_one_is_timed(self):
    with unittest.mock.patch.object(gpu_runs, "simulated") as mock:
      mock.is_on.return_value = False
      before, found = placement.runs("Examples>SwiGluGrad"), self.benchmark()
    self.assertEmpty(found.gpu)
    self.assertLen([x for x in found.rows if "GPU" in x.host and x.ratio], 2)
    self.assertGreater(placement.runs("Examples>SwiGluGrad"), before + 5)

  def test_the_command_needs_no_option(self):
    folder = self.create_tempdir()
    folder.create_file("flip.cc", FLIP)
    options = "--json", "--seconds=0.2", "--host=tensorflow", "--size=65536"
    output = support.opkit(
      "bench", "flip.cc", *options, folder=folder.full_path
    )
    found = json.loads(output)
    worst = found["gpu"][0]["kernels"][0]["lines"][0]
    self.assertEndsWith(worst["place"], "flip.cc:5")
    self.assertEqual(
      [worst[x] for x in ("name", "found", "ideal", "slowdown")],
      ["sectors per load", 32, 4, "uncoalesced"],
    )
    self.assertNotEmpty(found["rows"])

  def test_the_command_counts_an_op_with_no_cpu_kernel(self):
    folder, files = self.create_tempdir(), pages.files_of("simulated-gpu.md")
    for name in (names := ["twice.cc", "twice.cu.cc"]):
      folder.create_file(name, files[name].replace("i <= n", "i < n"))
    output = support.opkit("bench", *names, folder=folder.full_path)
    self.assertRegex(output, r"(?s)only GPU kernels.*Twice<<<.*No slow-down")


if __name__ == "__main__":
  tf.test.main()
