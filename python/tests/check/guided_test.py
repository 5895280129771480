"""`opkit check` on sources."""

import functools
import json
import pathlib

from absl.testing import absltest, parameterized

from tests import support

FOLDER = support.ROOT / "python/tests/testdata"
LINES = (FOLDER / "guarded.cc").read_text().splitlines()


def marked(comment):
  return [
    n for n, line in enumerate(LINES, 1) if line.endswith(f"// {comment}")
  ]


def check(*options, status=1, folder=FOLDER):
  said = support.opkit(
    *("check", FOLDER / "guarded.cc", "--json", *options),
    folder=folder,
    status=status,
  )
  return json.JSONDecoder().raw_decode(said)[0]


@functools.cache
def report():
  ops = """TiedSizes TiedToAttrs Asserts StopsShort MagicBytes TwoDefects
      BadShapeFunction OverrunsVector Sound"""
  return check("--budget=120", *(f"--op={op}" for op in ops.split()))


def errors(found, op):
  return [
    f for f in found["findings"] if (f["op"], f["level"]) == (op, "error")
  ]


class GuidedTest(parameterized.TestCase):
  @parameterized.parameters(
    ("TiedSizes", "kernel"),
    ("TiedToAttrs", "kernel"),
    ("Asserts", "kernel"),
    ("StopsShort", "kernel"),
    ("MagicBytes", "kernel"),
    ("TwoDefects", "kernel"),
    ("BadShapeFunction", "shape function"),
  )
  def test_finds_each_defect_once_at_its_line(self, op, part):
    self.assertCountEqual(
      [
        (f["part"], pathlib.Path(f["place"]).name) for f in errors(report(), op)
      ],
      [(part, f"guarded.cc:{line}") for line in marked(op)],
    )

  def test_an_exception_has_its_text_and_reproduces(self):
    (finding,) = errors(report(), "MagicBytes")
    self.assertIn('std::domain_error ("new")', finding["message"])
    self.assertIn("check_call(['guarded.cc']", finding["reproduce"])
    code = f"import os; os.chdir(folder)\n{finding['reproduce']}"
    said = support.in_new_process(code, folder=FOLDER, status=1)
    self.assertIn("AssertionError: MagicBytes: It throws", said)

  def test_counts_lines_and_lists_the_unreached(self):
    (row,) = [op for op in report()["ops"] if op["op"] == "Sound"]
    self.assertEqual(row["status"], "passed")
    self.assertBetween(row["lines_reached"], 3, row["lines"] - 1)
    (lines,) = [
      v for k, v in report()["unreached"].items() if "guarded.cc" in k
    ]
    self.assertContainsSubset(marked("Unreached"), lines)
    self.assertNotIn(marked("Unreached")[0] - 1, lines)

  def test_shows_the_furthest_refusal(self):
    (row,) = check("--op=Impossible", "--budget=1", status=2)["ops"]
    self.assertIn("OPKIT_NEVER_SET", row["reason"])

  def test_a_seed_fixes_the_calls(self):
    (row,) = check("--op=Sound", "--budget=120", status=0)["ops"]
    (first,) = [op for op in report()["ops"] if op["op"] == "Sound"]
    self.assertEqual(row, first)

  @parameterized.parameters(
    "tf.load_op_library('./guarded.so')",
    f"__import__('tf_opkit').load_sources({str(FOLDER / 'guarded.cc')!r})",
  )
  def test_an_import_gets_the_instrumented_build_of_its_library(self, load):
    folder = pathlib.Path(self.create_tempdir())
    support.opkit("build", FOLDER / "guarded.cc", folder=folder)
    (folder / "wrapper.py").write_text(
      "import tensorflow as tf\n"
      f"{load}.sound([1.0])\n"
      "tf.RegisterGradient('Sound')(lambda op, g: __import__('os').abort())\n"
    )
    (finding,) = errors(
      check("--op=Sound", "--import=wrapper", folder=folder), "Sound"
    )
    self.assertEqual((finding["check"], finding["part"]), ("crash", "gradient"))

  def test_asan_sees_memory_that_is_no_tensors(self):
    self.assertEmpty(errors(report(), "OverrunsVector"))
    (finding,) = errors(
      check("--op=OverrunsVector", "--asan"), "OverrunsVector"
    )
    self.assertIn("heap-buffer-overflow", finding["message"])
    self.assertEndsWith(
      finding["place"], f"guarded.cc:{marked('With --asan')[0]}"
    )


if __name__ == "__main__":
  absltest.main()
