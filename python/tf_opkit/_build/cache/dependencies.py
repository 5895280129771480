"""What a cached result depends on, and whether any of it has changed.

A dependency's name is a letter for its kind, then a path. A relative path is resolved
against the current folder at the time of the check, as a compiler would resolve it.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

# Maps a dependency's name to its value, and to the file's `stamp` when it had that
# value.
Dependencies: TypeAlias = dict[str, tuple[str, str]]

READ = "r"  # The contents of a file or a folder.
SEEN = "s"  # Whether the path is a file, a folder, or absent.
LINK = "l"  # The path with its symlinks resolved.
GIVEN = "="  # Not a path, but a value that is passed to `Observer`.

ABSENT = "absent"
# A dependency that never matches, for a result that must not be reused.
ALWAYS_STALE: Dependencies = {f"{GIVEN}sure": ("no", "")}


def stamp(status: os.stat_result) -> str:
  """Returns metadata that any write to a file changes. tracer.c has this format too."""
  times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
  return f"{status.st_ino} {status.st_size} {times}"


def tick(status: os.stat_result) -> int:
  """Returns the resolution of a file's timestamps, in nanoseconds.

  Two writes within that time may leave the same stamp.
  """
  return 2 * 10**7 if status.st_ctime_ns % 10**9 else 2 * 10**9


def merge(parts: Iterable[Dependencies]) -> Dependencies:
  """Returns the union. If two parts disagree, the result is always out of date."""
  merged: Dependencies = {}
  for dependencies in parts:
    for name, state in dependencies.items():
      if merged.setdefault(name, state)[0] != state[0]:
        merged |= ALWAYS_STALE
  return merged


def newest_first(dependencies: Dependencies) -> Dependencies:
  """Puts the newest files first, so that a stale result is detected early."""

  def order(name: str) -> float:
    changed = dependencies[name][1].rpartition(" ")[2]
    return -float(changed or "inf") if name[0] in (READ, GIVEN) else 0

  return {name: dependencies[name] for name in sorted(dependencies, key=order)}


def _digest(path: str, status: os.stat_result) -> str:
  digest = hashlib.sha256()
  if stat.S_ISDIR(status.st_mode):
    digest.update(ascii(sorted(os.listdir(path))).encode())
  elif stat.S_ISREG(status.st_mode):
    with open(path, "rb", buffering=0) as file:
      while block := file.read(1 << 18):
        digest.update(block)
  else:
    # A pipe or a device, whose contents may differ next time.
    return os.urandom(16).hex()
  return digest.hexdigest()[:32]


class Observer:
  """Finds the current state of files, and rehashes only those whose stamp changed.

  Attributes:
    given: The dependencies that are not files.
    just_seen: States that `confirm` trusts without checking them again.
  """

  def __init__(self, given: Mapping[str, str]) -> None:
    self.given: Dependencies = {
      GIVEN + k: (value, "") for k, value in given.items()
    }
    self._digests: dict[tuple[str, str], str] = {}
    self.just_seen: Dependencies = {}

  def give(self, name: str, value: str) -> None:
    """Adds to `given`."""
    self.given[GIVEN + name] = value, ""

  def observe(self, name: str) -> tuple[str, str]:
    """Returns the present state of the dependency of that name."""
    kind, path = name[0], name[1:]
    if kind == GIVEN:
      return self.given.get(name, (ABSENT, ""))
    try:
      status = os.stat(path)
      if kind == SEEN:
        return "folder" if stat.S_ISDIR(status.st_mode) else "file", ""
      if kind == LINK:
        return os.path.realpath(path), ""
      known = name, stamp(status)
      if known not in self._digests:
        if abs(time.time_ns() - status.st_ctime_ns) < tick(status):
          return _digest(path, status), ""
        self._digests[known] = _digest(path, status)
      return self._digests[known], known[1]
    except OSError:
      return ABSENT, ""

  def confirm(
    self,
    dependencies: Dependencies,
    may_be_missing: Callable[[str], bool] | None = None,
  ) -> Dependencies | None:
    """Returns the dependencies with current stamps, or None if any has changed.

    Args:
      dependencies: The states that were recorded earlier.
      may_be_missing: Returns whether the named dependency is allowed to be missing.
    """
    self._digests |= {
      (n, s): value for n, (value, s) in dependencies.items() if s
    }
    present = {}
    for name, was in dependencies.items():
      present[name] = now = self.just_seen.get(name) or self.observe(name)
      if now[0] != was[0]:
        if not (now[0] == ABSENT and may_be_missing and may_be_missing(name)):
          return None
        present[name] = was
    return present
