"""Runs a second Bazel, or another Python, from inside a test."""

import os
import pathlib
import re
import site
import subprocess
import sys

ROOT = pathlib.Path(__file__).absolute().parents[2]

# What tools/bazel needs to find Bazel as it would for the user.
_INHERITED = ("BAZEL_REAL", "HOME", "OPKIT_CACHE", "PATH", "XDG_CACHE_HOME")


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


def write_files_of(page: pathlib.Path, folder: pathlib.Path) -> None:
  """Writes the code blocks of a page of the docs that follow a path in bold."""
  for name, text in re.findall(
    r"\*\*`(\S+)`\*\*\n\n```\w*\n(.*?)```", page.read_text(), re.DOTALL
  ):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
