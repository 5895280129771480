"""Runs tools/bazel against fake Bazels, and the launcher for Python 3.10."""

import os
import pathlib
import shutil
import subprocess
import sys
import unittest.mock

from absl.testing import absltest

from tf_opkit._toolchain import folders

ROOT = pathlib.Path(__file__).absolute().parents[2]
PINNED = (ROOT / ".bazelversion").read_text().strip()


def fake_bazel(name, version):
  return f"""#!/bin/sh
[ "$1" = --version ] && echo "bazel {version}" || printf '%s|' {name} "$@"
"""


FAKE_MICROMAMBA = f"""#!{sys.executable}
import pathlib, sys
assert "bazel={PINNED}" in sys.argv
bazel = pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1], "bin/bazel")
bazel.parent.mkdir(parents=True)
bazel.write_text({fake_bazel("installed", PINNED)!r})
bazel.chmod(0o755)
"""


class LauncherTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    self.home = pathlib.Path(self.create_tempdir())

  def put(self, name, script):
    (self.home / name).write_text(script)
    (self.home / name).chmod(0o755)

  def launch(self, root=ROOT, **env):
    result = subprocess.run(
      [sys.executable, root / "tools/bazel", "build", "a b"],
      env={"PATH": self.home, "HOME": self.home, **env},
      capture_output=True,
      text=True,
    )
    return result.stderr if result.returncode else result.stdout

  def test_uses_the_pinned_version_on_path(self):
    self.put("bazel", fake_bazel("present", PINNED))
    self.assertEqual(self.launch(), "present|build|a b|")

  def test_uses_the_choice_of_bazelisk(self):
    self.put("real", fake_bazel("chosen", PINNED))
    self.assertEqual(
      self.launch(BAZEL_REAL=self.home / "real"), "chosen|build|a b|"
    )

  def test_installs_once_past_another_version(self):
    self.put("bazel", fake_bazel("present", "9.0.0"))
    self.put("micromamba", FAKE_MICROMAMBA)
    self.assertEqual(self.launch(), "installed|build|a b|")
    (self.home / "micromamba").unlink()
    self.assertEqual(self.launch(), "installed|build|a b|")

  def test_keeps_bazel_in_the_packages_cache(self):
    self.put("micromamba", FAKE_MICROMAMBA)
    for env in [
      {},
      {"XDG_CACHE_HOME": "~/x"},
      {"OPKIT_CACHE": "~/c", "XDG_CACHE_HOME": "~/x"},
    ]:
      self.launch(**env)
      with unittest.mock.patch.dict(
        os.environ, env, clear=True, HOME=str(self.home)
      ):
        self.assertTrue((folders.cache() / f"bazel-{PINNED}").is_dir(), env)

  def test_recovers_from_a_failed_install(self):
    self.put("micromamba", FAKE_MICROMAMBA + "sys.exit(1)")
    self.assertIn("could not install", self.launch())
    self.put("micromamba", FAKE_MICROMAMBA)
    self.assertEqual(self.launch(), "installed|build|a b|")

  def test_says_what_to_install(self):
    self.assertRegex(
      self.launch(), f"needs Bazel {PINNED}.*no bazel.*micromamba"
    )
    self.put("bazel", fake_bazel("present", "9.0.0"))
    self.assertRegex(self.launch(), f"needs Bazel {PINNED}.*is 9.0.0")

  def test_a_version_file_saved_on_windows(self):
    root = self.home / "with space"
    shutil.copytree(ROOT / "tools", root / "tools")
    (root / ".bazelversion").write_bytes(f"{PINNED}\r\n".encode("utf-8-sig"))
    self.put("bazel", fake_bazel("present", PINNED))
    self.assertEqual(self.launch(root), "present|build|a b|")

  def test_names_a_path_that_bazel_cannot_handle(self):
    shutil.copytree(ROOT / "tools", self.home / "café/tools")
    self.put("locale", "#!/bin/sh\necho C\n")
    self.assertIn("not ASCII", self.launch(self.home / "café"))

  def test_a_script_does_not_import_from_its_own_folder(self):
    launcher = shutil.copy(ROOT / "third_party/py/safe_path.sh", self.home)
    self.put("python.txt", sys.executable)
    self.put("json.py", "raise ImportError")
    self.put("main.py", "import json, sys; sys.exit(f'{__name__} {sys.argv}')")
    result = subprocess.run(
      [launcher, "main.py", "a b"],
      cwd=self.home,
      env={"PATH": os.defpath},
      capture_output=True,
      text=True,
    )
    self.assertEqual(result.stderr, "__main__ ['main.py', 'a b']\n")
    self.assertEqual(result.returncode, 1)


if __name__ == "__main__":
  absltest.main()
