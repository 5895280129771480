"""The ways to the simulated GPU from sources. They need nvcc."""

import json
import pathlib
import re
import subprocess
import sys

from absl.testing import absltest

from tests import pages, support
from tf_opkit._toolchain import cuda

# The one that the docs show, with a mistake and then without.
PAGE = (support.ROOT / "docs/classic.md").read_text()
SOURCE, OP, PROGRAM = map(
  pages.files_of("classic.md").get, ["twice.cu.cc", "twice.cc", "try_it.py"]
)
FILES = ["twice.cc", "twice.cu.cc"]
MENDED = SOURCE.replace("i <= n", "i < n")
LINE = SOURCE[: SOURCE.index("i <= n")].count("\n") + 1
FINDING = (
  rf"twice.cu.cc:{LINE}: In the kernel Twice, thread 3 of block 0 reads byte 12"
)


class SourcesTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    if not cuda.candidates():
      self.skipTest("there is no nvcc")
    # One folder for all tests, so that they share their builds.
    self.folder = pathlib.Path(absltest.TEST_TMPDIR.value, "with a space")
    self.folder.mkdir(parents=True, exist_ok=True)
    (self.folder / "twice.cu.cc").write_text(SOURCE)
    (self.folder / "twice.cc").write_text(OP)

  def python(self, code, **options):
    start = (
      "import os, tf_opkit; from tf_opkit import testing; os.chdir(folder)\n"
    )
    return support.in_new_process(
      start + code, folder=self.folder, files=FILES, **options
    )

  def test_a_defect_raises_and_a_reload_mends_it(self):
    output = self.python(
      f"{PROGRAM}\nopen('twice.cu.cc', 'w').write(mended)\n"
      "print(tf_opkit.load_sources(files).twice([1.0, 2.0, 3.0]).numpy())",
      mended=MENDED,
    )
    self.assertRegex(output, f"{FINDING}.*\n.2. 4. 6..")
    self.assertIn(re.search(r"twice.cu.cc:\d+: .*?\]", output)[0], PAGE)

  def test_opkit_debug(self):
    (self.folder / "try_it.py").write_text(
      PROGRAM.replace("testing.simulate_gpu()", "")
    )
    output = support.opkit(
      "debug", "--simulate-gpu", "try_it.py", folder=self.folder
    )
    self.assertRegex(output, FINDING)

  def test_pytest_starts_it_before_a_conftest_runs_an_op(self):
    (self.folder / "conftest.py").write_text(
      "import tensorflow as tf; tf.ones(1) + 1"
    )
    (self.folder / "a_test.py").write_text(
      "import tensorflow as tf\ndef test(): assert tf.config.list_logical_devices('GPU')"
    )
    command = [sys.executable, "-m", "pytest", "-p", "tf_opkit.pytest_plugin"]
    result = subprocess.run(
      [*command, "--opkit-simulate-gpu"],
      cwd=self.folder,
      capture_output=True,
      text=True,
    )
    self.assertIn("1 passed", result.stdout, result.stderr)

  def test_opkit_check_needs_no_option(self):
    output = support.opkit(
      "check", *FILES, "--json", folder=self.folder, status=1
    )
    report = json.JSONDecoder().raw_decode(output)[0]
    errors = [x for x in report["findings"] if x["level"] == "error"]
    self.assertEqual(
      [
        (x["check"], x["device"], x["place"].rpartition("/")[2]) for x in errors
      ],
      [("out-of-bounds", "GPU", f"twice.cu.cc:{LINE}")],
    )
    self.assertEqual(
      (report["gpu"], report["ops"][0]["devices"]), ("simulated", ["GPU"])
    )

  def test_a_library_for_shipping_is_for_a_real_gpu(self):
    output = self.python(
      "testing.simulate_gpu()\n"
      "tf_opkit.load_sources(files)\n"
      "tf_opkit.load_library(tf_opkit.build_library(files, 'twice.so'))",
      env={"TF_CUDA_COMPUTE_CAPABILITIES": "sm_80"},
      status=1,
    )
    self.assertIn("twice.so was built for a real GPU", output)

  def test_says_when_it_is_too_late(self):
    output = self.python("tf.ones(1) + 1; testing.simulate_gpu()", status=1)
    self.assertIn("Call it before the first op", output)


if __name__ == "__main__":
  absltest.main()
