"""Runs tools/bazel against fake Bazels."""

import os
import pathlib
import shutil
import subprocess
import sys
import time
import unittest.mock
import zipfile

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

FAKE_CUDA_INSTALL = f"""#!{sys.executable}
import pathlib, sys
assert "cuda-nvcc-impl=12.9" in sys.argv
pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1]).mkdir()
"""

FAKE_RATTLER = {
  "py_rattler-0.30.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: py-rattler\nVersion: 0.30.0\n",
  "py_rattler-0.30.0.dist-info/RECORD": "",
  "py_rattler-0.30.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
  "rattler.py": f"""
import pathlib, unittest.mock
Gateway = VirtualPackage = unittest.mock.Mock()
async def solve(channels, specs, *_, **__):
  assert (channels, specs) == (["conda-forge"], ["bazel={PINNED}"])
async def install(found, prefix, **_):
  bazel = pathlib.Path(prefix, "bin/bazel")
  bazel.parent.mkdir(parents=True)
  bazel.write_text({fake_bazel("rattled", PINNED)!r})
  bazel.chmod(0o755)
""",
}


class LauncherTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    self.home = pathlib.Path(self.create_tempdir())

  def put(self, name, script):
    (self.home / name).write_text(script)
    (self.home / name).chmod(0o755)

  def launch(self, root=ROOT, arguments=("build", "a b"), **env):
    result = subprocess.run(
      [sys.executable, root / "tools/bazel", *arguments],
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

  def test_gets_nvcc_only_for_cuda_and_if_none_fits(self):
    self.put("bazel", fake_bazel('"$CUDA_HOME"', PINNED))
    self.put("nvcc", "#!/bin/sh\necho 'release 13.0, V13.0.88'\n")
    self.put("micromamba", FAKE_CUDA_INSTALL)
    homes = [
      self.home / ".cache/tf-opkit/cuda-12",
      pathlib.Path("/usr/local/cuda"),
    ]
    self.assertEqual(
      self.launch(arguments=["run", "--", "--config=gpu"])[0], "|"
    )
    for config in (["--config=simulated_gpu"], ["--config", "cuda"]):
      home = self.launch(arguments=["test", *config]).partition("|")[0]
      self.assertIn(pathlib.Path(home), homes)
    self.assertEqual(self.launch(arguments=["--install-nvcc"]), f"{home}\n")
    self.assertStartsWith(
      self.launch(arguments=["--config=gpu"], CUDA_HOME="/a"), "/a|"
    )

  def test_recovers_from_a_failed_install(self):
    self.put("micromamba", FAKE_MICROMAMBA + "sys.exit(1)")
    self.assertIn("could not be installed", self.launch())
    self.put("micromamba", FAKE_MICROMAMBA)
    self.assertEqual(self.launch(), "installed|build|a b|")

  def test_says_what_to_install(self):
    self.put("micromamba", "#!/bin/sh\nexit 1\n")
    self.assertRegex(self.launch(), f"needs Bazel {PINNED}.*no bazel.*Bazelisk")
    self.put("bazel", fake_bazel("present", "9.0.0"))
    self.assertRegex(self.launch(), f"needs Bazel {PINNED}.*is 9.0.0")

  def test_needs_only_python(self):
    wheel = self.home / "py_rattler-0.30.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
      for name, text in FAKE_RATTLER.items():
        archive.writestr(name, text)
    said = self.launch(
      PIP_NO_INDEX="1", PIP_FIND_LINKS=self.home, PIP_CONFIG_FILE=os.devnull
    )
    self.assertEqual(said, "rattled|build|a b|")
    self.assertCountEqual(
      os.listdir(self.home / ".cache/tf-opkit"),
      [f"bazel-{PINNED}", f"bazel-{PINNED}.lock"],
    )

  def test_follows_another_version(self):
    self.put("micromamba", "#!/bin/sh\necho $* >&2; exit 1\n")
    self.put("bazel", fake_bazel("present", "9.1.0"))
    for version in ["9.1.0", "9.x", "9.*"]:
      said = self.launch(USE_BAZEL_VERSION=version)
      self.assertEqual(said, "present|build|a b|")
    self.assertIn("bazel=8\n", self.launch(USE_BAZEL_VERSION="8.x"))
    self.assertIn("holds 'nine'", self.launch(USE_BAZEL_VERSION="nine"))

  def test_dates_condas_files_nine_years_ahead_in_any_year(self):
    files = ["share/bazel/install/1/A-server.jar", "share/bazel/install/1/a/b"]
    for name in [*files, "bin/bazel", "bin/bazel-real"]:
      (self.home / name).parent.mkdir(parents=True, exist_ok=True)
      self.put(name, fake_bazel("conda", PINNED))

    def dates():
      self.assertStartsWith(self.launch(PATH=self.home / "bin"), "conda|")
      return [(self.home / name).stat().st_mtime for name in files]

    first = dates()
    self.assertGreater(min(first), time.time() + 9.5 * 365 * 24 * 3600)
    self.assertEqual(dates(), first)

  def test_a_version_file_saved_on_windows(self):
    root = self.home / "with space"
    shutil.copytree(ROOT / "tools", root / "tools")
    (root / ".bazelversion").write_bytes(f"{PINNED}\r\n".encode("utf-8-sig"))
    self.put("bazel", fake_bazel("present", PINNED))
    self.assertEqual(self.launch(root), "present|build|a b|")

  def test_names_a_path_that_bazel_cannot_handle(self):
    shutil.copytree(ROOT / "tools", self.home / "café/tools")
    shutil.copy(ROOT / ".bazelversion", self.home / "café")
    self.put("locale", "#!/bin/sh\necho C\n")
    self.assertIn("not ASCII", self.launch(self.home / "café"))


if __name__ == "__main__":
  absltest.main()
