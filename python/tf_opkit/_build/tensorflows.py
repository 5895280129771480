"""Gets the headers and libraries of any TensorFlow, whatever Python is running."""

import contextlib
import os
import pathlib
import re
import sys
import sysconfig
import zipfile
from collections.abc import Iterator, Sequence

from tf_opkit import _text
from tf_opkit._build import downloads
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


@contextlib.contextmanager
def wheel(
  name: str,
  version: str,
  inside: pathlib.Path,
  tags: Sequence[str],
  advice: str,
) -> Iterator[zipfile.ZipFile]:
  """Does `downloads.wheel` for a package of TensorFlow, and a version from `chosen`."""
  pythons = sysconfig.get_python_version(), _COMMON_PYTHON
  with downloads.wheel(
    _requirement(name, version),
    inside,
    tags=tags,
    pythons=pythons,
    advice=advice,
  ) as archive:
    yield archive


def _requirement(name: str, version: str) -> str:
  return f"{name}=={version}{'.*' if version in target.VERSIONS else ''}"


def _cached(
  cache: store.Cache, name: str, version: str, count: str
) -> target.Target:
  requirement, machine = _requirement(name, version), os.uname().machine

  def make(folder: pathlib.Path) -> Dependencies:
    print(f"tf_opkit: downloading {requirement} ({count})...", file=sys.stderr)
    tags = downloads.manylinux_tags(machine)
    advice = f"set {VARIABLE} to the version that is installed"
    with wheel(name, version, folder, tags, advice) as archive:
      # extractall drops `..` and a leading `/` from names, and creates no symlinks.
      archive.extractall(
        folder, [x for x in archive.namelist() if _WANTED.fullmatch(x)]
      )
      file = os.path.basename(archive.filename or "")
    if not (folder / "tensorflow" / target.TENSORFLOW_CC).exists():
      raise downloads.damaged(file)
    (folder / "version").write_text(file.split("-")[1], "ascii")
    return {}

  with cache.explaining_errors():
    folder = cache.entry([requirement, machine, _WANTED.pattern], make).folder
    exact = _text.read(folder / "version")
  return target.of_wheel(folder / "tensorflow", exact)
