"""Pythons of other platforms: Windows' under Wine, and ARM's under QEMU.

They need Debian's wine, wine64, qemu-user and libc6-arm64-cross, and micromamba.
"""

import os
import pathlib
import shutil
import subprocess
import sys
import unittest
from collections.abc import Sequence

from tf_opkit._build import downloads

_PYTHON = "3.11"
_ARM_LIBRARIES = "/usr/aarch64-linux-gnu/lib"
_ARM_CORE = """processor\t: {}
Features\t: fp asimd
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x3
CPU part\t: 0xd0c
CPU revision\t: 1

"""
_SECONDS = 1200  # Under Wine, a crash may hang.


def _run(command: Sequence[object], **env: object) -> str:
  # Wine's Python cannot start unless each of its streams is a pipe.
  done = subprocess.run(
    list(map(str, command)),
    input="",
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    env=os.environ | {name: str(value) for name, value in env.items()},
    encoding="utf-8",
    errors="replace",
    timeout=_SECONDS,
    check=False,
  )
  if done.returncode:
    raise AssertionError(
      f"{command} exited with {done.returncode}:\n{done.stdout}"
    )
  return done.stdout


class Emulator:
  """A Python of another platform, in a folder."""

  PROGRAM: str
  CONDA_PLATFORM: str
  TAGS: Sequence[str]
  MORE: Sequence[str] = ()  # Other packages of conda-forge.

  def __init__(self, folder: pathlib.Path) -> None:
    if missing := [
      x for x in (self.PROGRAM, "micromamba") if not shutil.which(x)
    ]:
      raise unittest.SkipTest(f"there is no {missing[0]}")
    self._folder, self._python = folder, folder / "python"
    if not self._python.exists():
      create = ["micromamba", "create", "-qy", "-p", self._python]
      channel = ["--override-channels", "-c", "conda-forge"]
      wanted = [
        "--platform",
        self.CONDA_PLATFORM,
        f"python={_PYTHON}",
        *self.MORE,
      ]
      _run([*create, *channel, *wanted])

  def install(self, name: str, *requirements: object) -> pathlib.Path:
    """Returns a folder of packages, which pip fills unless that exists."""
    if not (folder := self._folder / name).exists():
      pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile"]
      pip += ["--only-binary=:all:", f"--python-version={_PYTHON}"]
      pip += [f"--platform={tag}" for tag in self.TAGS]
      _run([*pip, "--target", folder, *requirements])
    return folder

  def run(
    self, path: Sequence[pathlib.Path], *arguments: object, **env: object
  ) -> str:
    """Runs Python with folders of packages, and returns what it prints."""
    raise NotImplementedError


class Wine(Emulator):
  """Windows on x86-64."""

  PROGRAM, CONDA_PLATFORM, TAGS = "wine", "win-64", ("win_amd64",)

  def run(
    self, path: Sequence[pathlib.Path], *arguments: object, **env: object
  ) -> str:
    env |= {
      "KMP_AFFINITY": "disabled",  # For PyTorch.
      "PYTHONPATH": ";".join(f"Z:{x}" for x in path),
      "PYTHONUTF8": 1,
      "WINEDEBUG": "-all",
      # No Mono and no Gecko, and the C and C++ libraries that conda's Python brings.
      "WINEDLLOVERRIDES": "mscoree,mshtml=;msvcp140,ucrtbase=n,b",
      "WINEPREFIX": (prefix := self._folder / "wine"),
    }
    if not prefix.exists():
      _run(["wine", "winecfg", "-v", "win10"], **env)
    return _run(["wine", self._python / "python.exe", *arguments], **env)


class Qemu(Emulator):
  """Linux on AArch64."""

  PROGRAM, CONDA_PLATFORM = "qemu-aarch64", "linux-aarch64"
  TAGS, MORE = downloads.manylinux_tags("aarch64"), ("libstdcxx",)

  def run(
    self, path: Sequence[pathlib.Path], *arguments: object, **env: object
  ) -> str:
    # QEMU looks for each file here first. ONNX Runtime crashes on x86's cpuinfo.
    if not (root := self._folder / "root").exists():
      (root / "proc").mkdir(parents=True)
      (root / "lib").symlink_to(_ARM_LIBRARIES)
      cores = (_ARM_CORE.format(x) for x in range(os.cpu_count() or 1))
      (root / "proc/cpuinfo").write_text("".join(cores), "ascii")
    # The default processor is slow to emulate, for its pointer authentication.
    qemu = [self.PROGRAM, "-cpu", "neoverse-n1", "-L", root]
    python = self._python / f"bin/python{_PYTHON}"
    return _run(
      [*qemu, python, *arguments], PYTHONPATH=":".join(map(str, path)), **env
    )
