"""The user's cache of build outputs.

An entry is a folder, which appears whole by a rename and never changes. Its name
starts with a digest of what was known before the work (command, compiler,
TensorFlow). Its manifest lists the files that the work turned out to read.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import pathlib
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator

from tf_opkit._toolchain import errors

_MANIFEST = "manifest.json"
_DEFAULT_MEGABYTES = 2000


def _digest(value: object) -> str:
  return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[
    :20
  ]


def _stamp(path: str | pathlib.Path) -> str:
  status = os.stat(path)
  return f"{status.st_size} {status.st_mtime_ns}"


def inputs_of(entry: pathlib.Path) -> list[str]:
  """Returns the files that an entry was made from."""
  return list(json.loads((entry / _MANIFEST).read_bytes())["inputs"])


class Cache:
  """The cache, for the length of one build. Safe from several threads."""

  def __init__(self, installed: tuple[str, ...]) -> None:
    """`installed` are folders whose files are judged by size and time, not text."""
    home = os.environ.get("OPKIT_CACHE") or os.path.join(
      os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),
      "tf-opkit",
    )
    self.folder = pathlib.Path(os.path.abspath(home), "builds")
    limit = os.environ.get("OPKIT_CACHE_MB", "").strip() or str(
      _DEFAULT_MEGABYTES
    )
    if not (limit.isascii() and limit.isdigit()):
      raise errors.BuildError(
        f"OPKIT_CACHE_MB is {limit!r}. Set it to a whole number of megabytes."
      )
    self.megabytes = int(limit)
    self._installed = installed
    self._signatures: dict[str, str] = {}
    self._used: set[pathlib.Path] = set()
    self._grew = False

  @contextlib.contextmanager
  def in_use(self) -> Iterator[None]:
    """Keeps other processes from evicting anything. Trims the cache at the end."""
    try:
      self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
      self.folder.mkdir(mode=0o700, exist_ok=True)
      status = self.folder.stat()
      if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise errors.BuildError(
          f"Other users can write to {self.folder}, and so could run code as "
          "you. Set OPKIT_CACHE to a folder of your own, or `chmod 700` it."
        )
      with open(self.folder / "lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        try:
          yield
        finally:
          if self._grew:
            # The last one out trims.
            with contextlib.suppress(BlockingIOError):
              fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
              self._trim()
    except OSError as error:
      raise errors.BuildError(
        f"Cannot build in {self.folder}: {error}. Free some space there, or "
        "set OPKIT_CACHE to another folder."
      ) from None

  def entry(
    self, key: object, make: Callable[[pathlib.Path], Iterable[str]]
  ) -> pathlib.Path:
    """Returns the current entry for `key`.

    Args:
      key: All that the result depends on, apart from the contents of files.
      make: Called if there is no such entry. It fills a folder, and returns the
        files that it read, and those that it would have read had they existed.
    """
    prefix = _digest(key)
    with open(self.folder / f"{prefix}.lock", "wb") as lock:
      fcntl.flock(lock, fcntl.LOCK_EX)
      found = next(
        filter(self._is_current, self.folder.glob(f"{prefix}-*")), None
      )
      found = found or self._make(prefix, make)
    os.utime(found)
    self._used.add(found)
    return found

  def _signature(self, path: str) -> str:
    try:
      if path.startswith(self._installed):
        return _stamp(path)
      return hashlib.sha256(pathlib.Path(path).read_bytes()).hexdigest()
    except OSError:
      return "absent"

  def _is_current(self, entry: pathlib.Path) -> bool:
    try:
      manifest = json.loads((entry / _MANIFEST).read_bytes())
      if any(
        _stamp(entry / f) != was for f, was in manifest["outputs"].items()
      ):
        return False
    except (OSError, ValueError):
      return False
    for path, was in manifest["inputs"].items():
      if path not in self._signatures:
        self._signatures[path] = self._signature(path)
      if self._signatures[path] != was:
        return False
    return True

  def _make(
    self, prefix: str, make: Callable[[pathlib.Path], Iterable[str]]
  ) -> pathlib.Path:
    self._grew = True
    with tempfile.TemporaryDirectory(
      dir=self.folder, prefix="partial-"
    ) as scratch:
      work = pathlib.Path(scratch, "entry")
      work.mkdir()
      started = time.time_ns()
      read = [
        path for path in make(work) if not path.startswith(str(self.folder))
      ]
      inputs = {path: self._signature(path) for path in read}
      for path in filter(os.path.exists, read):
        if started <= os.stat(path).st_ctime_ns <= time.time_ns():
          inputs[path] = "edited during the build"  # So never current.
      outputs = {
        file.name: _stamp(file) for file in work.iterdir() if file.is_file()
      }
      manifest = json.dumps({"inputs": inputs, "outputs": outputs})
      (work / _MANIFEST).write_text(manifest, encoding="ascii")
      return work.rename(self.folder / f"{prefix}-{uuid.uuid4().hex[:8]}")

  def _trim(self) -> None:
    """Drops what killed builds left, then the entries that were used longest ago."""
    for lock in self.folder.glob("*.lock"):
      lock.unlink()
    room = self.megabytes * 10**6
    entries = [path for path in self.folder.iterdir() if path.is_dir()]
    for entry in sorted(entries, key=os.path.getmtime, reverse=True):
      size = sum(file.lstat().st_size for file in entry.rglob("*"))
      if entry in self._used or (
        size <= room and not entry.name.startswith("partial-")
      ):
        room -= size
      else:
        shutil.rmtree(entry)
