"""Gets a wheel with pip, which follows the user's index settings."""

import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence

from tf_opkit import _text
from tf_opkit._errors import BuildError


def manylinux_tags(machine: str) -> list[str]:
  """Returns every tag that a Linux wheel for a processor may have."""
  glibcs = ["2014", *(f"_2_{minor}" for minor in range(17, 40))]
  return [f"manylinux{glibc}_{machine}" for glibc in glibcs]


def damaged(requirement: str) -> BuildError:
  """Returns the error for a wheel that is not what it should be."""
  return BuildError(
    f"pip downloaded {requirement}, which is damaged or lacks its binaries. Check "
    "pip's index settings, and try again."
  )


def _download(
  requirement: str,
  folder: str,
  tags: Sequence[str],
  pythons: Sequence[str],
  advice: str,
) -> pathlib.Path:
  command = [sys.executable, "-m", "pip", "download", requirement, "--no-deps"]
  command += ["--only-binary=:all:", "--dest", folder, "--no-cache-dir"]
  command += ["--disable-pip-version-check", *(f"--platform={x}" for x in tags)]
  for python in dict.fromkeys(pythons):
    result = subprocess.run(
      [*command, "--python-version", python],
      env=os.environ | {"PIP_REQUIRE_VIRTUALENV": "0"},
      stdout=2,  # Its progress.
      stderr=subprocess.PIPE,
      check=False,
    )
    if not result.returncode:
      return next(pathlib.Path(folder).glob("*.whl"))
  last_lines = _text.decode(result.stderr).splitlines()[-3:]
  printed = "\n  ".join(line[:300] for line in last_lines)
  raise BuildError(
    f"Cannot download {requirement}, and the cache lacks it. pip said:\n  {printed}\n"
    f"Check the network and pip's index settings, or {advice}."
  )


@contextlib.contextmanager
def wheel(
  requirement: str,
  inside: pathlib.Path,
  *,
  tags: Sequence[str],
  pythons: Sequence[str],
  advice: str,
) -> Iterator[zipfile.ZipFile]:
  """Yields a wheel, which is deleted at the end.

  Args:
    requirement: What to ask pip for.
    inside: A folder with room for it.
    tags: The platforms that it may be for.
    pythons: The versions of Python that it may be for, in order.
    advice: What else the user can do, if pip fails.
  """
  with tempfile.TemporaryDirectory(dir=inside) as scratch:
    file = _download(requirement, scratch, tags, pythons, advice)
    try:
      with zipfile.ZipFile(file) as archive:
        yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError):
      raise damaged(file.name) from None
