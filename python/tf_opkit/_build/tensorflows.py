"""Gets the headers and libraries of any TensorFlow, whatever Python is running."""

import contextlib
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

from tf_opkit import _text
from tf_opkit._build.cache import dependencies, store
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._errors import BuildError
from tf_opkit._runtime import filenames
from tf_opkit._toolchain import target

VARIABLE = "OPKIT_TENSORFLOW"

_COMMON_PYTHON = "3.12"  # Each of `target.VERSIONS` has a wheel for it.

# The parts of a wheel that a build reads. It needs very little of `external`.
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
    if (release := filenames.release(version)) not in target.VERSIONS:
      raise BuildError(
        f"{VARIABLE if overriding else 'The project'} asks for TensorFlow "
        f"{version!r}, which is unknown. Choose from {', '.join(target.VERSIONS)}."
      )
    if by_release.setdefault(release, version) != version:
      raise BuildError(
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
    cuda: Whether each must be a CUDA build of TensorFlow.
  """
  target.require_linux()
  has_cpu_wheel = os.uname().machine == "x86_64"
  name = "tensorflow-cpu" if has_cpu_wheel and not cuda else "tensorflow"
  with contextlib.ExitStack() as stack:
    found = {x: _installed(x, cuda and has_cpu_wheel) for x in versions}
    cache = store.Cache(store.TENSORFLOWS, dependencies.Observer({}))
    if not all(found.values()):
      stack.enter_context(cache.in_use())
    yield [
      tensorflow or _cached(cache, name, version, f"{i} of {len(found)}")
      for i, (version, tensorflow) in enumerate(found.items(), 1)
    ]


def _installed(version: str, with_cuda: bool) -> target.Target | None:
  """Returns this Python's TensorFlow, if pip installed it and it has that version."""
  # pip's isolated build takes the environment's folder off the path.
  for folder in [*sys.path, sysconfig.get_path("platlib")]:
    found = target.of_pip_install(
      pathlib.Path(os.path.abspath(folder), "tensorflow")
    )
    if found and version in (found.version, found.release):
      return found if found.cuda_version or not with_cuda else None
  return None


def _cached(
  cache: store.Cache, name: str, version: str, count: str
) -> target.Target:
  requirement = f"{name}=={version}{'.*' if version in target.VERSIONS else ''}"

  def make(folder: pathlib.Path) -> Dependencies:
    print(f"tf_opkit: downloading {requirement} ({count})...", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
      wheel = _download(requirement, pathlib.Path(scratch))
      _unpack(wheel, folder)
    (folder / "version").write_text(wheel.name.split("-")[1], "ascii")
    return {}

  with cache.explaining_errors():
    key = [requirement, os.uname().machine, _WANTED.pattern]
    folder = cache.entry(key, make).folder
    exact = _text.read(folder / "version")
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
      check=False,
    )
    if not result.returncode:
      return next(folder.glob("*.whl"))
  last_lines = _text.decode(result.stderr).splitlines()[-3:]
  printed = "\n  ".join(line[:300] for line in last_lines)
  raise BuildError(
    f"Cannot download {requirement}, and the cache lacks it. pip said:\n  {printed}\n"
    "Check the network and pip's index settings, or set "
    f"{VARIABLE} to the version that is installed."
  )


def _unpack(wheel: pathlib.Path, folder: pathlib.Path) -> None:
  try:
    with zipfile.ZipFile(wheel) as archive:
      # extractall drops `..` and a leading `/` from names, and creates no symlinks.
      names = [x for x in archive.namelist() if _WANTED.fullmatch(x)]
      archive.extractall(folder, names)
    whole = (folder / "tensorflow" / target.TENSORFLOW_CC).exists()
  except (zipfile.BadZipFile, zlib.error, EOFError):
    whole = False
  if not whole:
    raise BuildError(
      f"pip downloaded {wheel.name}, which is damaged or lacks TensorFlow's "
      "libraries. Check pip's index settings, and try again."
    )
