"""`opkit check` on faults that need a large launch, another order or a second GPU."""

import functools
import os
import pathlib
from unittest import mock

from absl.testing import absltest, parameterized

from tests import support
from tf_opkit._check.fuzz import formats, launch
from tf_opkit._check.fuzz.request import Request
from tf_opkit._toolchain import cuda
from tf_opkit._toolchain.options import BuildOptions

os.environ["OPKIT_CACHE"] = support.CACHE


@functools.cache
def check(*ops):
  options = BuildOptions.parse(
    pathlib.Path(__file__).with_name("hardware.cu.cc")
  )
  return launch.run(Request("", ops, options=options, budget=0, timeout=60))


def findings(report, op):
  return [
    x for x in report.findings if x.op == op and not x.check.startswith("no-")
  ]


class HardwareTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    if not cuda.candidates():
      self.skipTest("this needs nvcc")

  @parameterized.parameters(
    ("RowsAlongY", "error", "launch", r"shape \[70001, 1\]"),
    ("TilesAlongY", "error", "launch", r"shape \[1048576, 1\]"),
    ("KeepsBuffer", "error", "wrong-device", "GPU"),
    ("AddsInAnyOrder", "warning", "order-dependent", "order of its blocks"),
  )
  def test_finds(self, op, level, kind, message):
    (finding,) = findings(check(), op)
    self.assertEqual(
      (finding.level, finding.check, finding.device), (level, kind, "GPU")
    )
    self.assertRegex(finding.message, message)

  def test_a_capped_grid_passes(self):
    self.assertEmpty(findings(check(), "SoundAlongY"))
    self.assertRegex(formats.as_text(check()), "SoundAlongY +passed .* GPU")
    self.assertNotIn("the launch for", formats.as_text(check()))

  def test_under_determinism_an_op_must_repeat_or_refuse(self):
    with mock.patch.dict(os.environ, TF_DETERMINISTIC_OPS="1"):
      report = check("AddsInAnyOrder", "RefusesOrder")
    self.assertEqual(
      [(x.op, x.check) for x in report.errors],
      [("AddsInAnyOrder", "order-dependent")],
    )


if __name__ == "__main__":
  absltest.main()
