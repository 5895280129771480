"""What goes wrong only on large inputs, found on small ones."""

import functools
import os
import re

import numpy as np
from absl.testing import absltest, parameterized

import tf_opkit
from tests import support
from tf_opkit import testing
from tf_opkit._check.fuzz import launch
from tf_opkit._check.fuzz.inputs import axes
from tf_opkit._check.fuzz.request import Request
from tf_opkit._toolchain import compiler
from tf_opkit._toolchain.options import BuildOptions

os.environ["OPKIT_CACHE"] = support.CACHE

SOURCE = support.ROOT / "python/tests/testdata/at_scale.cc"
LINES = SOURCE.read_text().splitlines()


@functools.cache
def report():
  options = BuildOptions.parse(SOURCE)
  return launch.run(Request("", options=options, budget=0, timeout=60))


def findings(op):
  return [
    x for x in report().findings if x.op == op and not x.check.startswith("no-")
  ]


class ScaleTest(parameterized.TestCase):
  def assert_names_its_lines(self, finding):
    self.assertEqual(
      set(map(int, re.findall(r"at_scale.cc:(\d+)", finding.message))),
      {n for n, x in enumerate(LINES, 1) if x.endswith(f"// {finding.op}")},
    )

  @parameterized.parameters(
    ("SharesSums", r"element 0 of output 0: call 0 writes .* call 1 reads"),
    ("ReadsNeighbor", r"call 0 writes .* call 4 reads"),
    ("ZeroesLate", r"element 0 of output 0"),
    ("SkipsPartials", r"a temporary or a variable"),
    ("SharesScratch", r"a temporary or a variable: call 0 writes .* 1 writes"),
  )
  def test_a_race_has_both_lines_and_a_small_input(self, op, message):
    (finding,) = findings(op)
    self.assertEqual((finding.level, finding.check), ("error", "race"))
    self.assertRegex(finding.message, message + ".*ParallelSum.*AtomicAdd")
    self.assert_names_its_lines(finding)
    self.assertLess(eval(finding.input, {"np": np})["x"].size, 20)

  @parameterized.parameters(
    "IntSize", "IntCounter", "IntProduct", "IntParameter"
  )
  def test_a_size_in_an_int(self, op):
    has_line = op in ("IntCounter", "IntProduct")
    if has_line and not compiler.find().is_gcc:
      self.skipTest("only GCC reports int arithmetic")
    (finding,) = findings(op)
    self.assertEqual(finding.check, "int-overflow")
    if has_line:
      self.assert_names_its_lines(finding)

  def test_a_sum_in_a_half_type(self):
    (finding,) = findings("HalfSum")
    self.assertEqual(finding.check, "low-precision")
    self.assertStartsWith(finding.message, "In float16, ")

  def test_no_false_alarm(self):
    sound = [x for x in report().ops if x.op.startswith("Sound")]
    self.assertLen(sound, 9)
    for row in sound:
      self.assertEqual((row.status, findings(row.op)), ("passed", []), row.op)
      says_locked = any("takes a lock" in text for text in row.skipped)
      self.assertEqual(says_locked, row.op == "SoundLocked", row.op)
    self.assertEmpty(report().skipped)

  def test_axes_that_must_agree_grow_together(self):
    def accepts(call):
      return call["x"].shape[1] == call["w"].shape[0] and len(call["b"]) == 3

    call = {"x": np.ones([3, 3]), "w": np.ones([3, 3]), "b": np.ones(3)}
    self.assertEqual(axes.free(call, accepts), [{0: 0}, {0: 1, 1: 0}, {1: 1}])

  def test_check_op_repeats_a_small_sample_at_a_large_size(self):
    if len(os.sched_getaffinity(0)) < 2:
      self.skipTest("it takes two cores")
    ops = tf_opkit.load_sources(SOURCE)
    samples = [(np.ones([2, 1], np.float32),)]
    try:
      for _ in range(10):  # The race shows only while both threads have a core.
        testing.check_op(ops.shares_sums, samples, gradients=False)
    except AssertionError as error:
      self.assertRegex(str(error), "threads check .* tiled to")
      return
    self.assertGreater(
      os.getloadavg()[0], 1.5, "It missed the race on idle cores."
    )
    self.skipTest("the cores were too busy for two threads to overlap")


if __name__ == "__main__":
  absltest.main()
