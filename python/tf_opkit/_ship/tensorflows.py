"""Gets the headers and libraries of any TensorFlow, whatever Python is running."""

import contextlib
import importlib.metadata
import os
import pathlib
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence

from tf_opkit._build import cache, facts
from tf_opkit._library import picker
from tf_opkit._toolchain import errors, target

VARIABLE = "OPKIT_TENSORFLOW"

_COMMON_PYTHON = "3.12"  # Each of `target.VERSIONS` has a wheel for it.

# The parts of a wheel that a build reads. Of `external`, that is very little.
_WANTED = re.compile(
  "|".join(
    [
      r"tensorflow/include/(?!external/).*",
      *(f"tensorflow/{folder}/.*" for folder in target.INCLUDE_DIRS[1:]),
      f"tensorflow/({target.FRAMEWORK}|{target.TENSORFLOW_CC})",
      r"tensorflow\w*\.libs/.*",
    ]
  )
)


def chosen(listed: Sequence[str]) -> list[str]:
  """Returns the versions that `VARIABLE` names, or else those listed."""
  overriding = re.findall(r"[^\s,;]+", os.environ.get(VARIABLE, ""))
  by_release: dict[str, str] = {}
  for version in overriding or listed:
    version = version.strip().removesuffix(".*")
    if (release := picker.release(version)) not in target.VERSIONS:
      raise errors.BuildError(
        f"{VARIABLE if overriding else 'The project'} asks for TensorFlow "
        f"{version!r}, which is unknown. Choose from {', '.join(target.VERSIONS)}."
      )
    if by_release.setdefault(release, version) != version:
      raise errors.BuildError(
        f"Both TensorFlow {by_release[release]} and {version} are asked for, but "
        f"a wheel has one binary for all of {release}. Remove one."
      )
  return [by_release[x] for x in target.VERSIONS if x in by_release]


@contextlib.contextmanager
def obtained(
  versions: Sequence[str], cuda: bool
) -> Iterator[list[target.Target]]:
  """Yields a TensorFlow for each version, which stays for the length of the block.

  Args:
    versions: As `chosen` gives them.
    cuda: Whether each must be one with CUDA.
  """
  target.require_linux()
  small = os.uname().machine == "x86_64" and not cuda
  names = ["tensorflow-cpu"] * small + ["tensorflow"]
  with contextlib.ExitStack() as stack:
    found = {version: _installed(names, version) for version in versions}
    store = cache.Cache(cache.TENSORFLOWS, facts.Observer({}))
    if not all(found.values()):
      stack.enter_context(store.in_use())
    yield [
      tensorflow or _cached(store, names[0], version, f"{i} of {len(found)}")
      for i, (version, tensorflow) in enumerate(found.items(), 1)
    ]


def _installed(names: Sequence[str], version: str) -> target.Target | None:
  """Returns this Python's own, if it is pip's and of that version."""
  # pip's isolated build takes the environment's folder off the path.
  path = [*sys.path, sysconfig.get_path("platlib")]
  present = {
    (found.version, name): found
    for name in ("tensorflow", "tensorflow-cpu")
    for found in importlib.metadata.distributions(name=name, path=path)
  }
  if len(present) != 1:  # Two may have overwritten each other's files.
    return None
  (((exact, name), found),) = present.items()
  root = pathlib.Path(str(found.locate_file("tensorflow")))
  fits = name in names and version in (exact, picker.release(exact))
  if fits and (root / "include/absl").is_dir():
    return target.of_wheel(root, exact)
  return None


def _cached(
  store: cache.Cache, name: str, version: str, count: str
) -> target.Target:
  requirement = f"{name}=={version}" + ".*" * (version in target.VERSIONS)

  def make(folder: pathlib.Path) -> facts.Facts:
    print(f"tf_opkit: downloading {requirement} ({count})...", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
      wheel = _download(requirement, pathlib.Path(scratch))
      _unpack(wheel, folder)
    (folder / "version").write_text(wheel.name.split("-")[1], "ascii")
    return {}

  with store.explained():
    key = [requirement, os.uname().machine, _WANTED.pattern]
    folder = store.entry(key, make).folder
    exact = (folder / "version").read_text("ascii")
  return target.of_wheel(folder / "tensorflow", exact)


def _download(requirement: str, folder: pathlib.Path) -> pathlib.Path:
  command = [sys.executable, "-m", "pip", "download", requirement, "--no-deps"]
  command += ["--only-binary=:all:", "--dest", str(folder), "--no-cache-dir"]
  command += ["--disable-pip-version-check"]
  for glibc in ["2014", *(f"_2_{minor}" for minor in range(17, 40))]:
    command.append(f"--platform=manylinux{glibc}_{os.uname().machine}")
  for python in dict.fromkeys([sysconfig.get_python_version(), _COMMON_PYTHON]):
    result = subprocess.run(
      [*command, "--python-version", python],
      env=os.environ | {"PIP_REQUIRE_VIRTUALENV": "0"},
      stdout=2,  # Its progress.
      stderr=subprocess.PIPE,
      encoding="utf-8",
      errors="replace",
      check=False,
    )
    if not result.returncode:
      return next(folder.glob("*.whl"))
  said = "\n  ".join(line[:300] for line in result.stderr.splitlines()[-3:])
  raise errors.BuildError(
    f"Cannot download {requirement}, and the cache lacks it. pip said:\n  {said}\n"
    "Check the network and pip's index settings, or set "
    f"{VARIABLE} to the version that is installed."
  )


def _unpack(wheel: pathlib.Path, folder: pathlib.Path) -> None:
  try:
    with zipfile.ZipFile(wheel) as archive:
      # It drops `..` and a leading `/` from names, and makes no links.
      names = [x for x in archive.namelist() if _WANTED.fullmatch(x)]
      archive.extractall(folder, names)
    whole = (folder / "tensorflow" / target.TENSORFLOW_CC).exists()
  except (zipfile.BadZipFile, zlib.error, EOFError):
    whole = False
  if not whole:
    raise errors.BuildError(
      f"pip downloaded {wheel.name}, which is damaged or lacks TensorFlow's "
      "libraries. Check pip's index settings, and try again."
    )
