"""Nothing that an op or the user's folder does may harm the checker."""

import json
import os
import pathlib
import signal
import subprocess
import sys
import time

from absl.testing import absltest

from tests import support
from tf_opkit._binary import elf, record
from tf_opkit._runtime.opdef import wire


def is_running(pid):
  try:
    return ") Z " not in pathlib.Path(f"/proc/{pid}/stat").read_text()
  except OSError:
    return False


class UnrulyTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    self.library = support.built("python/tests/testdata/unruly.so")
    self.folder = pathlib.Path(self.create_tempdir())
    self.temporary, self.helpers = (
      self.folder / "a b:c",
      self.folder / "helpers",
    )
    self.temporary.mkdir()
    self.helpers.touch()
    self.env = {"TMPDIR": str(self.temporary), "HELPERS": str(self.helpers)}

  def left(self):
    running = filter(is_running, self.helpers.read_text().split())
    return [*running, *self.temporary.iterdir()]

  def test_each_is_reported_and_nothing_is_left(self):
    (self.folder / "random.py").write_text("raise SystemExit")
    options = ["--json", "--timeout=2", "--budget=0", "--memory-mb=500"]
    said = support.opkit(
      "check",
      self.library,
      *options,
      folder=self.folder,
      env=self.env,
      status=1,
    )
    report = json.JSONDecoder().raw_decode(said)[0]
    self.assertTrue(report["memory_guarded"])
    held = record.read(elf.Elf(str(self.library))).contents
    for op in wire.Message(held.op_list).messages(1):
      found = [
        "{check} {part} {message}".format(**f)
        for f in report["findings"]
        if (f["op"], f["level"]) == (op.text(1), "error")
      ]
      self.assertRegex("\n".join(found), op.text(5), op.text(1))
    self.assertNotEmpty(self.helpers.read_text())
    self.assertEmpty(self.left())

  def test_a_killed_command_leaves_nothing(self):
    command = [sys.executable, "-m", "tf_opkit", "check", self.library]
    with subprocess.Popen(
      [*command, "--op=Waits", "--timeout=600"], env=os.environ | self.env
    ) as process:
      while not self.helpers.read_text() and process.poll() is None:
        time.sleep(0.05)
      process.send_signal(signal.SIGKILL)
    self.assertNotEmpty(self.helpers.read_text())
    deadline = time.monotonic() + 60
    while self.left() and time.monotonic() < deadline:
      time.sleep(0.05)
    self.assertEmpty(self.left())


if __name__ == "__main__":
  absltest.main()
