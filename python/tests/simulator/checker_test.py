"""`opkit check` on a library that was built for the simulated GPU."""

from absl.testing import absltest

from tests.simulator import planted
from tf_opkit._check.fuzz import formats, launch
from tf_opkit._check.fuzz.request import Request


class CheckerTest(absltest.TestCase):
  def test_finds_each_planted_defect_and_no_other(self):
    found = launch.run(Request(str(planted.library()), timeout=1, budget=2))
    wanted = {
      op: kind for op, (kind, _) in planted.MARKED.items() if op != "Graph"
    }
    wanted |= {
      "Absolute": "cpu-vs-gpu",
      "ChangesInput": "input-changed",
      "HostInput": "wrong-memory",
      "HostOutput": "wrong-memory",
      "WrongInPlace": "eager-vs-graph",
    }
    text = formats.as_text(found)
    self.assertEqual({x.op for x in found.errors}, set(wanted), text)
    self.assertContainsSubset(
      wanted.items(), {(x.op, x.check) for x in found.errors}
    )
    self.assertEqual({x.device for x in found.errors}, {"GPU"})
    line = planted.MARKED["Overrun"][1]
    self.assertRegex(
      text, f"Overrun: .* In the GPU kernel, at .*planted.cu.cc:{line}"
    )
    self.assertRegex(
      text, "\nSound +passed .* on the CPU and the simulated GPU"
    )
    self.assertRegex(
      text, r"\nSoundOnlyOnGpu +passed .*accepted on the simulated GPU"
    )
    self.assertRegex(
      text, "\nGraph .*\n  Skipped: its GPU kernel.*cudaStreamBeginCapture"
    )


if __name__ == "__main__":
  absltest.main()
