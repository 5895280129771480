"""`benchmark_op` and `opkit bench`."""

import functools
import importlib
import importlib.util
import json
import os
import pathlib
import shutil
import statistics
import time
from xml.etree import ElementTree

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tf_opkit import testing
from tf_opkit._bench import cases
from tf_opkit._bench.loops import diagnosis

os.environ["OPKIT_CACHE"] = support.CACHE

HERE = pathlib.Path(os.path.abspath(__file__)).parent
X = np.random.default_rng(0).normal(size=[4, 512]).astype(np.float32)
OTHERS = {"jax": "JAX", "torch": "PyTorch"}
PASSES = "forward", "forward and backward"

# One small size, in TensorFlow. The first size is timed however short the time is.
quickly = functools.partial(
  testing.benchmark_op, sizes=(), hosts=["tensorflow"], seconds=0.2
)


@functools.cache
def ops():
  return tf_opkit.load_sources(HERE / "loops.cc")


def marked(file, name):
  lines = (HERE / file).read_text().splitlines()
  return next(i for i, x in enumerate(lines, 1) if x.endswith(f"// {name}"))


class BenchmarkTest(tf.test.TestCase, parameterized.TestCase):
  def test_an_op_ties_with_itself_in_every_mode(self):
    op = ops().bench_fast
    for _ in range(3):  # Other tests may be keeping the machine busy.
      report = quickly(op, [(X,)], op, seconds=3)
      # A graph's time depends on when its threads get a core.
      steady = [x.ratio.median for x in report.rows if x.mode != "graph"]
      if (bias := abs(statistics.median(steady) - 1)) < 0.05:
        break
    self.assertLess(bias, 0.05, report)
    self.assertEqual(
      [(x.passes, x.mode, x.reference_mode) for x in report.rows],
      [(x, y, y) for x in PASSES for y in ("eager", "graph", "XLA")],
    )
    for row, tensors in zip(report.rows[::3], [2, 4], strict=True):
      self.assertNear(row.bytes_per_second * row.seconds, tensors * X.nbytes, 1)
    self.assertEmpty(report.slow_loops + report.left_out)

  def test_a_slow_op_is_slower(self):
    report = quickly(
      ops().bench_math, [(X,)], ops().bench_fast, sizes=[2**18], seconds=4
    )
    self.assertGreater(report.rows[0].ratio.median, 1)
    self.assertIn(f"loops.cc:{marked('loops.cc', 'Math')}: a slow", str(report))
    self.assertRegex(report.left_out[0], "The backward pass: .*BenchMath")

  @parameterized.parameters(
    ([4], [2**19, 2**14, 2**8]),
    ([4, 10**5, 10**6], [10**6, 10**5, 2**8]),
  )
  def test_adds_the_missing_sizes_to_the_batch_alone(self, given, wanted):
    def reference(x, w, k):
      return k * x * w, x.sum(1)

    subject = cases.Subject(ops().bench_fused, reference, None, None)
    samples = [
      testing.Arguments(np.resize(X, [rows, 4]), X[0, :4], k=3.0)
      for rows in given
    ]
    checked = [cases.Case(subject, *x) for x in enumerate(samples)]
    (found,) = cases.to_time(checked, None, 100, [])
    self.assertEqual(
      [x.label for x in found], [f"float32[{x}, 4], float32[4]" for x in wanted]
    )

  def test_stops_growing_for_a_slow_reference(self):
    def reference(x):
      end = time.process_time() + 0.02
      while time.process_time() < end:
        pass
      return np.sort(x)

    report = quickly(tf.sort, [(X,)], reference, sizes=[10**9], gradients=False)
    self.assertEqual(report.rows[0].inputs, "float32[64, 512]")
    self.assertRegex("".join(report.left_out), "Sizes above.*NumPy's sort")
    self.assertEqual(report.rows[-1].reference_mode, "NumPy")

  @parameterized.parameters(*OTHERS)
  def test_one_reference_serves_another_host(self, host):
    if not importlib.util.find_spec(host):
      self.skipTest(f"this Python lacks {host}")
    module = importlib.import_module(host)
    own = {"tensorflow": tf.exp, host: getattr(module, "numpy", module).exp}
    for reference in np.exp, own:
      report = quickly(ops().bench_fast, [(X,)], reference, hosts=[host])
      found = {(x.host, x.passes) for x in report.rows if x.ratio}
      self.assertEqual(found, {(OTHERS[host], x) for x in PASSES})
    own[host] = module.numpy.sin if host == "jax" else module.sin
    report = quickly(ops().bench_fast, [(X,)], own, hosts=[host])
    self.assertFalse(any(x.ratio for x in report.rows))
    self.assertIn(f"The reference in {OTHERS[host]}", str(report))

  def test_refuses_a_wrong_result(self):
    with self.assertRaisesRegex(AssertionError, "reference check .* sample 1"):
      quickly(tf.abs, [(abs(X),), (X,)], lambda x: x)

  def test_refuses_a_result_that_is_wrong_only_when_large(self):
    with self.assertRaisesRegex(AssertionError, r"float32\[64, 512\]"):
      quickly(
        lambda x: x + x.shape[0] // 64, [(X,)], lambda x: x, sizes=[2**15]
      )

  def test_refuses_a_wrong_gradient(self):
    op = tf.custom_gradient(lambda x: (tf.sin(x), lambda y_grad: y_grad))
    with self.assertRaisesRegex(AssertionError, "The gradient check failed"):
      quickly(op, [(X[0, :5],)], np.sin)

  def test_takes_ragged_tensors(self):
    rows = tf.ragged.constant([[1.0, 2.0], [3.0]])
    report = quickly(tf.square, [(rows,)], lambda x: x * x, sizes=None)
    self.assertTrue(report.rows[0].ratio)
    self.assertIn("Other sizes", report.left_out[0])

  @parameterized.parameters(
    ({"hosts": ["mxnet"]}, "no host 'mxnet'"),
    ({"reference": {"jax": abs}}, 'one for "tensorflow"'),
    ({"sizes": [0]}, "above 0"),
  )
  def test_refuses_bad_options(self, options, words):
    with self.assertRaisesRegex(ValueError, words):
      quickly(tf.abs, [(X,)], **options)


class SlowLoopTest(tf.test.TestCase, parameterized.TestCase):
  def slow_loops(self, op):
    x = tf.random.normal([512, 1024], seed=0)
    return diagnosis.slow_loops([lambda: op(x)], 600, self.fail)

  @parameterized.parameters(
    ("Math", "math", "std::exp .* opkit::Exp"),
    ("Serial", "serial", "use ParallelFor"),
    ("Summing", "reduction", "opkit::ReduceSum"),
    ("Leaving", "scalar", "a branch .* The compiler says"),
    ("Scanning", "scalar", "the one before"),
    ("Calling", "call", "calls Helper"),
    ("Scattering", "atomic", "ParallelSum"),
  )
  def test_names_the_line_and_the_cause(self, name, cause, words):
    (loop,) = self.slow_loops(getattr(ops(), f"bench_{name.lower()}"))
    self.assertEndsWith(loop.file, "loops.cc")
    self.assertEqual((loop.line, loop.cause), (marked("loops.cc", name), cause))
    self.assertRegex(loop.text, words)

  def test_a_vectorized_loop_is_not_named(self):
    self.assertEmpty(self.slow_loops(ops().bench_fast))

  def test_reads_clangs_remarks(self):
    if not shutil.which("clang++"):
      self.skipTest("there is no clang++")
    code = """
      import tf_opkit
      from tf_opkit._bench.loops import diagnosis
      op, x = tf_opkit.load_sources(source).bench_scanning, tf.ones([512, 1024])
      print(*diagnosis.slow_loops([lambda: op(x)], 600, print))
    """
    said = support.in_new_process(
      code, env={"CXX": "clang++"}, source=HERE / "loops.cc"
    )
    line = marked("loops.cc", "Scanning")
    self.assertRegex(
      said, f"line={line}.*the one before.*identified as reduction"
    )

  def test_a_classic_op(self):
    op = tf_opkit.load_sources(HERE / "classic.cc").bench_classic
    line = marked("classic.cc", "Classic")
    found = [(x.line, x.cause) for x in self.slow_loops(op)]
    self.assertEqual(found, [(line, "math"), (line, "serial")])
    report = quickly(op, [(X,)], np.tanh)
    self.assertEqual(report.rows[-1].reference_mode, "XLA")
    self.assertIn("XLA, for which it has no kernel", str(report.left_out))


class CommandTest(tf.test.TestCase, parameterized.TestCase):
  def bench(self, *words, **options):
    return support.opkit(
      *(
        "bench",
        HERE / "loops.cc",
        "--host=tensorflow",
        "--seconds=0.2",
        *words,
      ),
      **options,
    )

  def test_guesses_the_shapes_and_takes_a_formula(self):
    plot = pathlib.Path(self.create_tempdir(), "ratios.svg")
    words = "--op=BenchFused", "--size=1000", "--json", "--plot", plot
    report = json.loads(self.bench(*words, "--reference=k * x * w, x.sum(1)"))
    row = report["rows"][0]
    self.assertEqual(row["inputs"], "float32[4, 256], float32[256]")
    self.assertBetween(
      row["ratio"]["median"], row["ratio"]["low"], row["ratio"]["high"]
    )
    texts = "".join(ElementTree.parse(plot).getroot().itertext())
    self.assertIn("TensorFlow, forward, graph", texts)

  def test_takes_samples_and_a_reference_from_a_file(self):
    folder = pathlib.Path(self.create_tempdir())
    (folder / "mine.py").write_text(
      "import tensorflow as tf\n"
      "SAMPLES = {'BenchFused': [{'x': [[1, 2]], 'w': [3, 4], 'k': 1.0}]}\n"
      "def formula(x, w): return x * w, tf.reduce_sum(x, 1)\n"
    )
    words = (
      "--op=BenchFused",
      "--samples=mine.py",
      "--reference=mine.py:formula",
    )
    said = self.bench(*words, "--size=8", folder=folder)
    self.assertRegex(said, r"(?s)float32\[4, 2\].*Ratio.*The fastest mode")

  def test_with_no_reference_asks_for_one(self):
    said = self.bench("--op=BenchFast", "--shape=3,5", "--size=15")
    self.assertRegex(said, r"(?s)\[3, 5\].*GB/s.*No reference was timed")
    self.assertNotIn("Ratio", said)

  @parameterized.parameters(
    (["--op=BenchFast", "--reference=np.sin"], 1, "in the reference"),
    ([], 2, "Choose one op with --op"),
    (["--op=BenchFast", "--reference=x +"], 2, "Cannot use the reference"),
    (["--op=BenchFast", "--dtype=int8"], 2, "has no int8"),
    (["--op=BenchFused", "--shape=2,3", "--shape=4"], 2, "no call that works"),
    (["--plot=loops.cc"], 2, "must be a .svg file"),
  )
  def test_errors(self, words, status, message):
    self.assertIn(message, self.bench(*words, status=status))


if __name__ == "__main__":
  tf.test.main()
