"""Runs a second Bazel, or another Python, from inside a test."""

import os
import pathlib
import shutil
import site
import subprocess
import sys
import unittest

ROOT = pathlib.Path(__file__).absolute().parents[2]

# What tools/bazel needs to find Bazel as it would for the user.
_INHERITED = ("BAZEL_REAL", "HOME", "OPKIT_CACHE", "PATH", "XDG_CACHE_HOME")

# Bazel 7 depends on these, and loads nothing from them in our builds.
_UNUSED_MODULES = (
  "apple_support",
  "buildozer",
  "protobuf",
  "rules_java",
  "rules_proto",
  "zlib",
)

_PLATFORMS = """
bazel_dep(name = "rules_license", version = "0.0.3")
use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")
"""

# What later Bazels and rule sets turn on.
STRICT = (
  "--features=external_include_paths",
  "--incompatible_config_setting_private_default_visibility",
  "--incompatible_default_to_explicit_init_py",
  "--incompatible_disallow_empty_glob",
)


# For a variant of something that another test covers.
only_before_a_release = unittest.skipUnless(
  os.environ.get("OPKIT_TEST_ALL"),
  "it is slow, so only `.ci/run --all` runs it",
)


def run(
  command: list[object], cwd: pathlib.Path, fails: bool = False, **env: object
) -> str:
  """Returns all that a command prints. It sees nothing of the test's runfiles."""
  variables = {
    name: os.environ[name] for name in _INHERITED if name in os.environ
  }
  result = subprocess.run(
    list(map(str, command)),
    cwd=cwd,
    env=variables | {name: str(value) for name, value in env.items()},
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    text=True,
  )
  if bool(result.returncode) != fails:
    raise AssertionError(
      f"{command} exited with {result.returncode}:\n{result.stdout}"
    )
  return result.stdout


def bazel(
  launcher: pathlib.Path, home: pathlib.Path, command: str
) -> list[object]:
  """Returns the start of a Bazel command that stays in `home` and downloads nothing."""
  return [
    *(sys.executable, launcher, "--nohome_rc", "--max_idle_secs=60"),
    *(f"--output_user_root={home / 'out'}", command),
    *("--noenable_bzlmod", "--experimental_repository_disable_download"),
  ]


def sources(home: pathlib.Path) -> pathlib.Path:
  """Unpacks this repository into `home`, and returns its folder."""
  (archive,) = ROOT.parent.glob("*opkit_sources/sources.tar")
  shutil.unpack_archive(archive, home / "tf-opkit")
  return home / "tf-opkit"


def offline_bzlmod(
  launcher: pathlib.Path,
  home: pathlib.Path,
  workspace: pathlib.Path,
  **env: object,
) -> list[str]:
  """Returns flags for Bzlmod with no registry, given a WORKSPACE that has stand-ins."""
  packages = ["platforms//os", "rules_cc//cc", "rules_license//rules"]
  packages.append("rules_python//python")
  query = " + ".join(f"@{package}:BUILD" for package in packages)
  run([*bazel(launcher, home, "query"), query], workspace, False, **env)
  info = [*bazel(launcher, home, "info"), "output_base"]
  external = pathlib.Path(run(info, workspace, False, **env).splitlines()[-1])
  real = [package.partition("/")[0] for package in packages]
  modules = home / "modules"
  flags = ["--enable_bzlmod", "--noenable_workspace", "--lockfile_mode=off"]
  flags.append(f"--registry={(modules / 'none').as_uri()}")
  (modules / "none").mkdir(parents=True)
  for name in [*real, *_UNUSED_MODULES]:
    if name in real:
      shutil.copytree(external / "external" / name, modules / name)
    (modules / name).mkdir(exist_ok=True)
    text = f"module(name = {name!r})\n"
    if name == "platforms":
      text += _PLATFORMS
    (modules / name / "MODULE.bazel").write_text(text)
    flags.append(f"--override_module={name}={modules / name}")
  return flags


def environment(folder: pathlib.Path, wheel: pathlib.Path) -> pathlib.Path:
  """Returns a Python with `wheel`, that borrows all else from this one."""
  run([sys.executable, "-m", "venv", folder], folder.parent)
  (packages,) = folder.glob("lib/*/site-packages")
  python = folder / "bin/python"
  run(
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
