"""The user's cache of build outputs, and of other TensorFlows.

An entry is a folder, which appears whole by a rename. Its name is a digest of what
was known before the work, a random part, and its size. Its manifest has a checksum,
then what the work turned out to depend on, and the state of each output.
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
_MOST_TRIED = 8  # Entries of one key, such as the last edits of a source.
_POLL_SECONDS = 0.02

# All that we make in the folder, and so all that we ever delete there.
_ENTRY = r"(partial-)?[0-9a-f]{20}-[0-9a-f]{8}(?:-(\d+))?"
_LOCK = r"[0-9a-f]{20}\.lock"


def digest(value: object) -> str:
  """Returns a short name for any value that JSON or `str` spells out."""
  text = json.dumps(value, default=str)
  return hashlib.sha256(text.encode()).hexdigest()[:20]


def _size(folder: pathlib.Path) -> int:
  return sum(file.lstat().st_size for file in folder.rglob("*"))


def _seal(manifest: object) -> bytes:
  text = json.dumps(manifest).encode()
  return hashlib.sha256(text).digest() + text


class Shelf(NamedTuple):
  """A part of the cache, with a limit of its own.

  Attributes:
    folder: Its name.
    variable: The environment variable that sets the limit.
    megabytes: The limit by default.
    always_read_bytes: A larger output is trusted while its stamp holds.
  """

  folder: str
  variable: str
  megabytes: int
  always_read_bytes: int


BUILDS = Shelf("builds", "OPKIT_CACHE_MB", 2000, 16 << 20)
TENSORFLOWS = Shelf("tensorflows", "OPKIT_TENSORFLOW_CACHE_MB", 10_000, -1)


@dataclasses.dataclass(frozen=True)
class Entry:
  """A folder of outputs, and what they depend on."""

  folder: pathlib.Path
  depends_on: Dependencies


class Cache:
  """The cache, for the length of one build. Safe from several threads.

  Attributes:
    megabytes: The size that it is trimmed to.
    observer: Checks the dependencies of entries.
    ours: Matches the path of anything in an entry.
    stopped: Set when the build is interrupted, to end any wait for an entry.
  """

  def __init__(self, shelf: Shelf, observer: dependencies.Observer) -> None:
    self._shelf, self._folder = shelf, folders.cache() / shelf.folder
    self.ours = re.compile(rf"{re.escape(str(self._folder))}/{_ENTRY}(/|$)")
    limit = os.environ.get(shelf.variable, "").strip() or str(shelf.megabytes)
    if not (limit.isascii() and limit.isdigit()):
      raise BuildError(
        f"{shelf.variable} is {limit!r}. Set it to a whole number of megabytes."
      )
    self.megabytes = int(limit)
    self.observer, self.stopped = observer, threading.Event()
    self._used: set[pathlib.Path] = set()
    self._grew = False

  @contextlib.contextmanager
  def explained(self) -> Iterator[None]:
    """Turns a failure to read or write into advice."""
    try:
      yield
    except OSError as error:
      place = pathlib.Path(os.fsdecode(error.filename or self._folder))
      advice = ""
      if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        advice = (
          " Free some space, or set OPKIT_CACHE and TMPDIR to other folders."
        )
      elif self._folder.is_relative_to(place) or self._folder in place.parents:
        advice = " Mend that, or set OPKIT_CACHE to another folder."
      raise BuildError(
        f"Cannot build, as {place} cannot be used: {error.strerror}.{advice}"
      ) from None

  @contextlib.contextmanager
  def in_use(self) -> Iterator[None]:
    """Keeps other processes from evicting anything. Trims the cache at the end."""
    with contextlib.ExitStack() as stack:
      with self.explained():
        self._open()
      # A cache that cannot be locked is read-only, so we would not trim it.
      with contextlib.suppress(OSError):
        lock = stack.enter_context(locks.opened(self._folder / "lock"))
        while not lock.take(shared=True):
          time.sleep(_POLL_SECONDS)
        stack.callback(self._trim, lock)
      yield

  def _open(self) -> None:
    for folder in (self._folder.parent, self._folder):
      if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = self._folder.stat()
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
      raise BuildError(
        f"Other users can write to {self._folder}, and so could run code as "
        "you. Set OPKIT_CACHE to a folder of your own, or `chmod 700` it."
      )

  def find(
    self, key: object, may_be_gone: Callable[[str], bool] | None = None
  ) -> Entry | None:
    """Returns an entry of `key` that is whole, and whose dependencies still hold."""
    start = f"{digest(key)}-"
    candidates = [
      x for x in os.scandir(self._folder) if x.name.startswith(start)
    ]
    candidates.sort(key=lambda x: x.stat(follow_symlinks=False).st_mtime_ns)
    for candidate in reversed(candidates[-_MOST_TRIED:]):
      if entry := self._confirm(pathlib.Path(candidate), may_be_gone):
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
        time. It fills a folder, and returns what that depends on.
    """
    with locks.opened(self._folder / f"{digest(key)}.lock") as lock:
      while not lock.take():
        if self.stopped.wait(_POLL_SECONDS):
          raise KeyboardInterrupt
      return self.find(key) or self._make(digest(key), make)

  def _confirm(
    self, folder: pathlib.Path, may_be_gone: Callable[[str], bool] | None
  ) -> Entry | None:
    try:
      sealed = (folder / _MANIFEST).read_bytes()
    except OSError:
      return None
    if hashlib.sha256(sealed[32:]).digest() != sealed[:32]:
      return None
    inputs, outputs = json.loads(sealed[32:])
    placed = {f"{name[0]}{folder}/{name[1:]}": x for name, x in outputs.items()}
    now = self.observer.confirm(inputs, may_be_gone)
    if now is None or self.observer.confirm(placed) is None:
      return None
    with contextlib.suppress(OSError):
      os.utime(folder)
      # With new stamps, files that were touched or copied are read only once.
      was, fresh = inputs | outputs, [now, self._outputs(folder)]
      if any(
        x[1] != was.get(name, x)[1]
        for part in fresh
        for name, x in part.items()
      ):
        temporary = folder / f".{os.urandom(4).hex()}"
        temporary.write_bytes(_seal(fresh))
        temporary.replace(folder / _MANIFEST)
    return Entry(folder, now)

  def _outputs(self, folder: pathlib.Path) -> Dependencies:
    found = {}
    for file in sorted(folder.rglob("[!.]*")):
      if file.is_file() and file.name != _MANIFEST:
        kind = dependencies.SEEN if file.is_symlink() else dependencies.READ
        value, stamp = self.observer.observe(f"{kind}{file}")
        large = file.stat().st_size > self._shelf.always_read_bytes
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
      inputs = dependencies.likeliest_to_fail_first(make(work))
      (work / _MANIFEST).write_bytes(_seal([inputs, self._outputs(work)]))
      folder = work.rename(self._folder / f"{name}-{_size(work)}")
    finally:
      shutil.rmtree(work, ignore_errors=True)
    self._used.add(folder)
    return Entry(folder, inputs)

  def _trim(self, lock: locks.Lock) -> None:
    """Drops what killed builds left, then the entries that were used longest ago."""
    # The last one out trims. A failure to do so is no failure of its build.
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
    with cache.explained():
      entry = cache.find(key) or cache.entry(key, write)
    yield entry.folder / name
