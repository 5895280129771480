"""The user's cache of build outputs, and of other TensorFlows.

An entry is a folder, which is created atomically by a rename. Its name has a digest of
its key, a random part, and its size. Its manifest has a checksum, then the dependencies
that were found while it was built, and the state of each output.
"""

import contextlib
import dataclasses
import errno
import hashlib
import json
import os
import pathlib
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tf_opkit._build.cache import dependencies, locks
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import folders

_MANIFEST = "manifest.json"
_MAX_TRIED = 8  # Entries tried per key, such as a source's last edits.
_POLL_SECONDS = 0.02

# These match everything that we create in the folder. We never delete anything else.
_ENTRY = r"(partial-)?[0-9a-f]{20}-[0-9a-f]{8}(?:-(\d+))?"
_LOCK = r"[0-9a-f]{20}\.lock"


def digest(value: object) -> str:
  """Returns a short hash of a value's JSON, using `str` for other types."""
  text = json.dumps(value, default=str)
  return hashlib.sha256(text.encode()).hexdigest()[:20]


def _size(folder: pathlib.Path) -> int:
  return sum(file.lstat().st_size for file in folder.rglob("*"))


def _with_checksum(manifest: object) -> bytes:
  text = json.dumps(manifest).encode()
  return hashlib.sha256(text).digest() + text


def make_private(folder: pathlib.Path) -> None:
  """Creates a folder of the cache if need be, and raises if others can write to it."""
  for each in (folder.parent, folder):
    if not each.is_dir():
      each.mkdir(mode=0o700, parents=True, exist_ok=True)
  status = folder.stat()
  if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
    raise BuildError(
      f"Other users can write to {folder}, and so could run code as "
      "you. Set OPKIT_CACHE to a directory of your own, or `chmod 700` it."
    )


class Partition(NamedTuple):
  """A part of the cache, with its own size limit.

  Attributes:
    folder: Its name.
    variable: The environment variable that sets the limit.
    megabytes: The default limit.
    always_read_bytes: Outputs up to this size are rehashed at each use. A larger output
      is trusted while its stamp is unchanged.
  """

  folder: str
  variable: str
  megabytes: int
  always_read_bytes: int


BUILDS = Partition("builds", "OPKIT_CACHE_MB", 2000, 16 << 20)
TENSORFLOWS = Partition("tensorflows", "OPKIT_TENSORFLOW_CACHE_MB", 10_000, -1)


@dataclasses.dataclass(frozen=True)
class Entry:
  """A folder of outputs, and what they depend on."""

  folder: pathlib.Path
  depends_on: Dependencies


class Cache:
  """The cache, as one build uses it. Thread-safe.

  Attributes:
    megabytes: The size that it is trimmed to.
    observer: Checks the dependencies of entries.
    ours: Matches the path of anything in an entry.
    stopped: Set when the build is interrupted, to end any wait for an entry.
  """

  def __init__(
    self, partition: Partition, observer: dependencies.Observer
  ) -> None:
    self._partition = partition
    self._folder = folders.cache() / partition.folder
    self.ours = re.compile(rf"{re.escape(str(self._folder))}/{_ENTRY}(/|$)")
    limit = os.environ.get(partition.variable, "").strip()
    limit = limit or str(partition.megabytes)
    if not (limit.isascii() and limit.isdigit()):
      raise BuildError(
        f"{partition.variable} is {limit!r}. Set it to a whole number of megabytes."
      )
    self.megabytes = int(limit)
    self.observer, self.stopped = observer, threading.Event()
    self._used: set[pathlib.Path] = set()
    self._grew = False

  @contextlib.contextmanager
  def explaining_errors(self) -> Iterator[None]:
    """Turns an OSError into a BuildError with advice."""
    try:
      yield
    except OSError as error:
      place = pathlib.Path(os.fsdecode(error.filename or self._folder))
      advice = ""
      if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        advice = " Free some space, or set OPKIT_CACHE and TMPDIR to other directories."
      elif self._folder.is_relative_to(place) or self._folder in place.parents:
        advice = " Fix that, or set OPKIT_CACHE to another directory."
      raise BuildError(
        f"Cannot build, as {place} cannot be used: {error.strerror}.{advice}"
      ) from None

  @contextlib.contextmanager
  def in_use(self) -> Iterator[None]:
    """Keeps other processes from evicting anything. Trims the cache at the end."""
    with contextlib.ExitStack() as stack:
      with self.explaining_errors():
        make_private(self._folder)
      # A cache that cannot be locked is read-only, so we would not trim it.
      with contextlib.suppress(OSError):
        lock = stack.enter_context(locks.opened(self._folder / "lock"))
        while not lock.take(shared=True):
          time.sleep(_POLL_SECONDS)
        stack.callback(self._trim, lock)
      yield

  def find(
    self, key: object, may_be_missing: Callable[[str], bool] | None = None
  ) -> Entry | None:
    """Returns an intact entry for `key` whose dependencies are unchanged, if any."""
    start = f"{digest(key)}-"
    candidates = [
      x for x in os.scandir(self._folder) if x.name.startswith(start)
    ]
    candidates.sort(key=lambda x: x.stat(follow_symlinks=False).st_mtime_ns)
    for candidate in reversed(candidates[-_MAX_TRIED:]):
      if entry := self._confirm(pathlib.Path(candidate), may_be_missing):
        self._used.add(entry.folder)
        return entry
    return None

  def entry(
    self, key: object, make: Callable[[pathlib.Path], Dependencies]
  ) -> Entry:
    """Returns the current entry for `key`.

    Args:
      key: All that the result depends on, apart from files.
      make: Called if there is no such entry, in one thread of one process at a
        time. It fills a folder, and returns the dependencies of the result.
    """
    with locks.opened(self._folder / f"{digest(key)}.lock") as lock:
      while not lock.take():
        if self.stopped.wait(_POLL_SECONDS):
          raise KeyboardInterrupt
      return self.find(key) or self._make(digest(key), make)

  def _confirm(
    self, folder: pathlib.Path, may_be_missing: Callable[[str], bool] | None
  ) -> Entry | None:
    try:
      sealed = (folder / _MANIFEST).read_bytes()
    except OSError:
      return None
    if hashlib.sha256(sealed[32:]).digest() != sealed[:32]:
      return None
    inputs, outputs = json.loads(sealed[32:])
    placed = {f"{name[0]}{folder}/{name[1:]}": x for name, x in outputs.items()}
    now = self.observer.confirm(inputs, may_be_missing)
    if now is None or self.observer.confirm(placed) is None:
      return None
    with contextlib.suppress(OSError):
      os.utime(folder)
      # Save the new stamps, so that touched or copied files are rehashed only once.
      was, fresh = inputs | outputs, [now, self._outputs(folder)]
      if any(
        x[1] != was.get(name, x)[1]
        for part in fresh
        for name, x in part.items()
      ):
        temporary = folder / f".{os.urandom(4).hex()}"
        temporary.write_bytes(_with_checksum(fresh))
        temporary.replace(folder / _MANIFEST)
    return Entry(folder, now)

  def _outputs(self, folder: pathlib.Path) -> Dependencies:
    found = {}
    for file in sorted(folder.rglob("[!.]*")):
      if file.is_file() and file.name != _MANIFEST:
        kind = dependencies.SEEN if file.is_symlink() else dependencies.READ
        value, stamp = self.observer.observe(f"{kind}{file}")
        large = file.stat().st_size > self._partition.always_read_bytes
        found[f"{kind}{file.relative_to(folder)}"] = (
          value,
          stamp if large else "",
        )
    return found

  def _make(
    self, start: str, make: Callable[[pathlib.Path], Dependencies]
  ) -> Entry:
    self._grew = True
    name = f"{start}-{os.urandom(4).hex()}"
    work = self._folder / f"partial-{name}"
    work.mkdir()
    try:
      inputs = dependencies.newest_first(make(work))
      (work / _MANIFEST).write_bytes(
        _with_checksum([inputs, self._outputs(work)])
      )
      folder = work.rename(self._folder / f"{name}-{_size(work)}")
    finally:
      shutil.rmtree(work, ignore_errors=True)
    self._used.add(folder)
    return Entry(folder, inputs)

  def _trim(self, lock: locks.Lock) -> None:
    """Deletes leftovers of killed builds, then the least recently used entries."""
    # Only the last process that uses the cache trims it. A failure to trim does not
    # fail the build.
    with contextlib.suppress(OSError):
      if not (self._grew and lock.take()):
        return
      sizes = {}
      for name in os.listdir(self._folder):
        if re.fullmatch(_LOCK, name):
          (self._folder / name).unlink()
        elif not (entry := re.fullmatch(_ENTRY, name)):
          continue
        elif entry[1]:
          shutil.rmtree(self._folder / name, ignore_errors=True)
        else:
          sizes[name] = int(entry[2] or _size(self._folder / name))
      excess = sum(sizes.values()) - self.megabytes * 10**6
      unused = {self._folder / x for x in sizes if excess > 0} - self._used
      for folder in sorted(unused, key=os.path.getmtime):
        if excess > 0:
          excess -= sizes[folder.name]
          shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def kept(name: str, data: bytes) -> Iterator[pathlib.Path]:
  """Yields a file of `data` whose path stays the same, so builds of it are cached."""

  def write(folder: pathlib.Path) -> Dependencies:
    (folder / name).write_bytes(data)
    return {}

  cache, key = Cache(BUILDS, dependencies.Observer({})), [name, data.hex()]
  with cache.in_use():
    with cache.explaining_errors():
      entry = cache.find(key) or cache.entry(key, write)
    yield entry.folder / name
