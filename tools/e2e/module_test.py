"""Uses the rules as a Bazel module, under the flags that later Bazels turn on."""

import json
import os
import pathlib
import re
import shutil
import sys
import tempfile

from absl.testing import absltest, parameterized
from tools.e2e import nested

from tests import pages

OTHER = "--extra_toolchains=//python:other"


class ModuleTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.home = pathlib.Path(tempfile.mkdtemp(dir=os.environ["TEST_TMPDIR"]))
    root = nested.sources(cls.home)
    cls.launcher, cls.workspace = root / "tools/bazel", cls.home / "my ops"
    shutil.copytree(root / "tools/e2e/workspace", cls.workspace)
    pages.write_files(cls.workspace)
    # The docs' has only our line. Python rules of one's own need theirs.
    cls.module = cls.workspace / "MODULE.bazel"
    cls.documented = cls.module.read_text()
    own = (root / "tools/e2e/workspace/MODULE.bazel").read_text()
    cls.module.write_text(own.replace("../../..", "../tf-opkit"))
    cls.flags = nested.offline_bzlmod(cls.launcher, cls.home, cls.workspace)
    cls.addClassCleanup(
      nested.run,
      nested.bazel(cls.launcher, cls.home, "shutdown"),
      cls.workspace,
    )

  def bazel(self, command, *arguments, fails=False, **env):
    words = [*nested.bazel(self.launcher, self.home, command), *self.flags]
    if command != "query":
      words += ["--sandbox_add_mount_pair=/tmp", "--test_output=all"]
      words += nested.STRICT
    env = {"PYTHON_BIN_PATH": sys.executable, **env}
    return nested.run([*words, *arguments], self.workspace, fails, **env)

  def other_python(self, tensorflow=None):
    """Returns the flags for a toolchain whose Python has that TensorFlow, or none."""
    home = pathlib.Path(tempfile.mkdtemp(dir=self.home))
    nested.run([sys.executable, "-m", "venv", "--without-pip", home], home)
    (packages,) = home.glob("lib/*/site-packages")
    if tensorflow:
      for name in ["numpy", "tensorflow"]:
        (packages / name).mkdir()
        (packages / name / "__init__.py").write_text("__version__ = 'theirs'")
      info = packages / f"tensorflow_cpu-{tensorflow}.dist-info"
      info.mkdir()
      (info / "METADATA").write_text(f"Version: {tensorflow}\n")
    return OTHER, f"--test_env=OTHER_PYTHON={home}/bin/python"

  def test_the_tutorial_builds_from_the_precompiled_header(self):
    self.addCleanup(self.module.write_text, self.module.read_text())
    self.module.write_text(self.documented)
    # Not in `copts`, where it would rule the header out.
    trace = "--per_file_copt=scale_op@-H"
    said = self.bazel("test", "//scale:scale_test", trace)
    self.assertRegex(said, r"(?m)^! \S*/op\.h\.gch$")

  def test_our_own_targets_analyse(self):
    self.bazel("build", "--nobuild", "@opkit//tf_ops/...", "@opkit//python/...")

  def test_runfiles_come_first_for_a_test_and_its_children(self):
    said = self.bazel(
      "test", "//python:all", "--", "-//python:needs_no_op_test"
    )
    self.assertIn("4 tests pass", said)
    self.assertEqual(said.count(f"Running on {sys.executable} "), 4)

  def test_a_test_leaves_a_python_without_tensorflow(self):
    said = self.bazel("test", "//python:path_test", *self.other_python())
    self.assertIn("which has no TensorFlow", said)
    self.assertIn(f"Running on {sys.executable} ", said)

  def test_a_plain_test_names_a_python_without_tensorflow(self):
    flags = self.other_python()
    said = self.bazel("test", "//python:plain_test", *flags, fails=True)
    self.assertRegex(said, "toolchain chose .*, which has no numpy")
    ours = "--extra_toolchains=@opkit//third_party/py:toolchain"
    self.assertIn(ours, said)
    self.bazel("test", "//python:plain_test", *flags, ours)

  @parameterized.parameters("path_test", "plain_test")
  def test_a_users_python_must_have_the_same_tensorflow(self, test):
    said = self.bazel(
      "test", f"//python:{test}", *self.other_python("2.1.0"), fails=True
    )
    self.assertRegex(said, r"has TensorFlow 2\.1\.0\. The ops were built for")
    (release,) = set(re.findall(r"built for TensorFlow ([\d.]+),", said))
    flags = self.other_python(f"{release}.9")
    self.assertIn(
      "NumPy theirs", self.bazel("test", f"//python:{test}", *flags)
    )

  def test_a_module_with_its_own_python_keeps_it(self):
    query = ("query", "@@opkit~~opkit~opkit_toolchains//:all")
    self.assertIn(":python", self.bazel(*query))
    self.addCleanup(self.module.write_text, self.module.read_text())
    with self.module.open("a") as file:
      file.write('OWN = "@rules_python//python/extensions:python.bzl"')
    self.assertNotIn(":python", self.bazel(*query))

  def test_actions_that_need_this_machine_say_so(self):
    said = self.bazel(
      "aquery",
      "--output=jsonproto",
      "--noshow_progress",  # On a busy machine, it would interrupt the JSON.
      "//scale:all + @opkit//tools/private:usual_headers",
    )
    graph = json.JSONDecoder().raw_decode(said[said.index('{\n  "') :])[0]
    local = {"CppCompile", "TestRunner", "TfOpCheck", "TfPrecompile"}
    actions = [a for a in graph["actions"] if a["mnemonic"] in local]
    self.assertEqual({action["mnemonic"] for action in actions}, local)
    for action in actions:
      keys = [info["key"] for info in action.get("executionInfo", [])]
      self.assertIn("no-remote", keys, action["mnemonic"])

  def test_without_an_op_it_needs_no_tensorflow(self):
    cache = self.home / "cache"
    env = {"PYTHON_BIN_PATH": "", "PIP_NO_INDEX": "1"}
    private = f"--repo_env=OPKIT_CACHE={cache}"
    self.bazel("build", private, "//:hide.lds", "//scale:BUILD", **env)
    self.bazel("test", private, "//python:needs_no_op_test", **env)
    self.assertFalse(cache.exists())


if __name__ == "__main__":
  absltest.main()
