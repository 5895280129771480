"""`opkit check` on planted defects. For more seeds: --test_env=SEEDS=20."""

import json
import os
import pathlib
from xml.etree import ElementTree

import numpy as np
from absl.testing import absltest, parameterized

from tests import support
from tf_opkit import testing
from tf_opkit._binary import elf, record
from tf_opkit._check.fuzz import launch
from tf_opkit._check.fuzz.request import Request
from tf_opkit._runtime.opdef import wire

GRADIENTS = "tests.testdata.planted_gradients"


def planted():
  return support.built("python/tests/testdata/planted.so")


class CheckerTest(parameterized.TestCase):
  def check(self, *arguments, status, **env):
    output = support.opkit(
      "check", planted(), "--json", *arguments, status=status, env=env
    )
    return json.JSONDecoder().raw_decode(output)[0]

  @parameterized.parameters(range(int(os.environ.get("SEEDS", "1"))))
  def test_finds_every_defect_and_no_other(self, seed):
    report = self.check(
      "--import",
      GRADIENTS,
      "--timeout=2",
      "--budget=2",
      f"--seed={seed}",
      status=1,
    )
    found = {
      op["op"]: op["status"] for op in report["ops"] if op["status"] != "failed"
    }
    checks = {}
    for finding in report["findings"]:
      if finding["level"] == "error":
        checks.setdefault(finding["op"], set()).add(finding["check"])
        self.assertLess(len(finding["input"] or ""), 700)
    found |= {op: " ".join(sorted(names)) for op, names in checks.items()}
    ops = wire.Message(
      record.read(elf.Elf(str(planted()))).contents.op_list
    ).messages(1)
    words = {"": "passed", "sound": "passed", "@opkit fails": "fails by design"}
    self.assertDictEqual(
      found, {op.text(1): words.get(op.text(5), op.text(5)) for op in ops}
    )

  def test_a_finding_is_small_and_reproduces(self):
    *warnings, finding = self.check("--op=ReadsPastEnd", status=1)["findings"]
    self.assertCountEqual(
      [w["check"] for w in warnings],
      ["no-gradient", "no-xla-kernel", "no-vectorizing-rule"],
    )
    self.assertLessEqual(eval(finding["input"], {"np": np})["x"].size, 16)
    with self.assertRaisesRegex(
      AssertionError, r"ReadsPastEnd: .* \[out-of-bounds\]"
    ):
      exec(finding["reproduce"])
    testing.check_call(planted(), "SoundTwice", {"x": [1.0]})

  @parameterized.parameters(
    ("WrongSlope", "finite differences give"),
    ("LeaksMemory", r"bytes of the heap: about 1\d\d with each call"),
  )
  def test_what_takes_many_calls_reproduces_too(self, op, message):
    report = self.check(f"--op={op}", "--import", GRADIENTS, status=1)
    (finding,) = [x for x in report["findings"] if x["level"] == "error"]
    with self.assertRaisesRegex(AssertionError, message):
      exec(finding["reproduce"])

  def test_samples_and_no_compiler(self):
    samples = self.create_tempfile(
      "samples.py", 'SAMPLES = {"NeedsSample": [{"x": [12345]}]}'
    )
    report = self.check(
      "--op=NeedsSample", "--samples", samples.full_path, status=0, CXX="absent"
    )
    self.assertEqual(
      (report["ops"][0]["status"], report["memory_guarded"]), ("passed", False)
    )

  @parameterized.parameters(
    (["--op=Absent"], "has no op Absent"),
    (["--import=absent"], "Cannot import absent"),
    (["--samples=samples.py"], "must be a dict with each of ['x']"),
  )
  def test_a_wrong_call(self, arguments, message):
    folder = pathlib.Path(self.create_tempdir())
    (folder / "samples.py").write_text('SAMPLES = {"SoundSum": [{"y": 1}]}')
    self.assertIn(
      message,
      support.opkit("check", planted(), *arguments, status=2, folder=folder),
    )

  def test_no_false_alarm_on_tensorflows_own_ops(self):
    ops = ["AddV2", "ConcatV2", "RandomUniform", "Unique"]
    if "SEEDS" in os.environ:
      ops += """ArgMax BiasAdd Bincount Cast Cumsum MatMul OneHot Pad Relu Reshape Softmax
          StringLength Sum Tile TopKV2 Transpose""".split()  # noqa: SIM905
    statuses = {op.op: op.status for op in launch.run(Request("", ops)).ops}
    self.assertEqual(statuses, dict.fromkeys(ops, "passed"))

  def test_a_check_that_ran_nothing_says_why_and_fails(self):
    arguments = ["check", planted(), "--op=OnlyEmpty", "--budget=0"]
    said = support.opkit(*arguments, status=2)
    self.assertRegex(said, "only empty inputs.*furthest refusal: n == 0")
    support.opkit(*arguments, "--allow-unexercised")
    with self.assertRaisesRegex(AssertionError, "Assign did not run"):
      testing.check_call("", "Assign", {"ref": [1.0], "value": [2.0]})

  def test_the_report_for_people_and_for_ci(self):
    junit = pathlib.Path(self.create_tempdir(), "report.xml")
    ops = [
      f"--op={x}" for x in ("SoundSum", "SoundTwice", "ReadsEmpty", "OnlyEmpty")
    ]
    options = ["--budget=0", "--ignore=no-xla-kernel", "--junit", junit]
    said = support.opkit("check", planted(), *ops, *options, status=1)
    self.assertRegex(said, r"\Aerror: ReadsEmpty: .* at planted::ReadsEmpty")
    self.assertEqual(said.count("[no-gradient]"), 1)
    self.assertNotIn("no-xla-kernel", said)
    self.assertRegex(said, r"SoundSum +passed +\d+ of \d+ calls accepted")
    cases = ElementTree.parse(junit).iter("testcase")
    self.assertEqual(
      [case[0].tag for case in cases],
      ["system-out", "system-out", "failure", "skipped"],
    )

  def test_a_file_that_is_no_library(self):
    self.assertIn("not an ELF", support.opkit("check", __file__, status=2))


if __name__ == "__main__":
  absltest.main()
