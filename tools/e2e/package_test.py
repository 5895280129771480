"""Installs //:wheel, and goes from `opkit new` to an installed op."""

import json
import os
import pathlib
import shutil
import site
import sys
import tempfile
import zipfile

from absl.testing import absltest
from tools.e2e import nested

(WHEEL,) = nested.ROOT.glob("tf_opkit-*.whl")


def environment(folder, wheel):
  """Returns a Python with `wheel`, that borrows all else from this one."""
  nested.run([sys.executable, "-m", "venv", folder], folder.parent)
  (packages,) = folder.glob("lib/*/site-packages")
  python = folder / "bin/python"
  nested.run(
    [python, "-m", "pip", "install", "--no-index", "--no-deps", wheel], folder
  )
  # With their .pth files: older TensorFlows get distutils through one.
  (packages / "borrowed.pth").write_text(
    "".join(
      f"import site; site.addsitedir({path!r})\n"
      for path in site.getsitepackages()
    )
  )
  return python


class PackageTest(absltest.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.home = pathlib.Path(tempfile.mkdtemp(dir=os.environ["TEST_TMPDIR"]))
    cls.python = environment(cls.home / "venv", WHEEL)
    cls.opkit = cls.python.with_name("opkit")

  def test_the_wheel_is_small_and_installs_no_tensorflow(self):
    self.assertLess(WHEEL.stat().st_size, 30e6)
    with zipfile.ZipFile(WHEEL) as wheel:
      names = wheel.namelist()
      metadata = wheel.read(
        next(n for n in names if n.endswith("METADATA"))
      ).decode()
    self.assertEmpty([name for name in names if "libtensorflow" in name])
    self.assertContainsSubset(
      ["tf_opkit/py.typed", "tf_opkit/examples/cuda_op.pyi"], names
    )
    always = [
      x
      for x in metadata.splitlines()
      if x.startswith("Requires-Dist") and "extra" not in x
    ]
    self.assertEqual(always, ["Requires-Dist: click>=8.1"])

  def test_the_demo_needs_no_compiler(self):
    output = nested.run([self.opkit, "demo"], self.home, CXX="absent")
    self.assertIn("My label is: default", output)

  def test_a_library_for_another_tensorflow_is_compiled_once(self):
    (stale,) = self.home.glob("venv/**/zero_out_1.so")
    stale.write_bytes(
      stale.read_bytes().replace(b'"tensorflow": "2', b'"tensorflow": "1')
    )
    program = "from tf_opkit.examples import zero_out_op_1 as m; print(m.zero_out([7, 8]))"
    for compiles in (True, False):
      output = nested.run(
        [self.python, "-c", program],
        self.home,
        OPKIT_CACHE=self.home / "cache",
        OPKIT_CACHE_MB=100,
      )
      self.assertIn("[7 0]", output)
      self.assertEqual("tf_opkit: compiling" in output, compiles)

  def test_a_new_project(self):
    project = self.home / "my_ops"
    nested.run(
      [self.opkit, "new", project, "--op", "SoftClip", "--cuda"], self.home
    )
    path = f"{self.python.parent}:{os.environ['PATH']}"
    (project / "user.bazelrc").write_text(
      f"startup --output_user_root={self.home / 'out'}"
    )

    def bazel(command, *arguments):
      start = nested.bazel(project / "tools/bazel", self.home, command)
      return nested.run([*start, *arguments], project, PATH=path)

    self.addCleanup(bazel, "shutdown")
    self.assertIn("2 tests pass", bazel("test", "//..."))

    bazel("build", "//:wheel")
    (wheel,) = project.glob("bazel-bin/*.whl")
    program = "import my_ops; print(my_ops.soft_clip([-9.0, 1.0]))"
    self.assertIn(
      "[-0.9  0.5]",
      nested.run(
        [environment(self.home / "clean", wheel), "-c", program], self.home
      ),
    )

    bazel("run", "@opkit//tools:compile_commands")
    commands = json.loads((project / "compile_commands.json").read_text())
    (kernel,) = [
      c for c in commands if c["file"].endswith("soft_clip_kernel.cc")
    ]
    nested.run([*kernel["arguments"], "-fsyntax-only"], kernel["directory"])

    if shutil.which("nvcc"):
      bazel("build", "--config=cuda", "//:wheel")
      (library,) = project.glob("bazel-bin/my_ops/*_ops.so")
      self.assertIn(
        "SoftClip on GPU", nested.run([self.opkit, "inspect", library], project)
      )
    else:
      print("SKIPPED the CUDA build, as there is no nvcc.")


if __name__ == "__main__":
  absltest.main()
