"""What a result depends on, and whether that still holds.

A dependency's name is a letter for its kind, then a path. A relative path starts at
whichever folder is current when it is checked, as it would for a compiler.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

# Each has a value, and the stamp of a file that is known to have that value.
Dependencies: TypeAlias = dict[str, tuple[str, str]]

READ = "r"  # What a file or a folder holds.
SEEN = "s"  # Whether there is a file or a folder.
LINK = "l"  # Where its links lead.
GIVEN = "="  # No path, but a value that `Observer` is given.

ABSENT = "absent"
UNSURE: Dependencies = {f"{GIVEN}sure": ("no", "")}  # It never holds.


def stamp(status: os.stat_result) -> str:
  """Returns what any write to a file changes, as tracer.c does."""
  times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
  return f"{status.st_ino} {status.st_size} {times}"


def tick(status: os.stat_result) -> int:
  """Returns the nanoseconds within which two writes might leave one stamp."""
  return 2 * 10**7 if status.st_ctime_ns % 10**9 else 2 * 10**9


def merge(parts: Iterable[Dependencies]) -> Dependencies:
  """Returns all at once. If two disagree, they never hold."""
  merged: Dependencies = {}
  for dependencies in parts:
    for name, state in dependencies.items():
      if merged.setdefault(name, state)[0] != state[0]:
        merged |= UNSURE
  return merged


def likeliest_to_fail_first(dependencies: Dependencies) -> Dependencies:
  """Puts the newest files first, so that a stale result is soon known to be."""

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
    # A pipe, which may say something else next time.
    return os.urandom(16).hex()
  return digest.hexdigest()[:32]


class Observer:
  """Looks at files as they are now, and reads none whose stamp it knows.

  Attributes:
    given: The values that are no files.
    just_seen: States that `confirm` takes without another look.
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
    may_be_gone: Callable[[str], bool] | None = None,
  ) -> Dependencies | None:
    """Returns them with their present stamps, or None unless all hold.

    Args:
      dependencies: Those that held once.
      may_be_gone: Says of a name whether to overlook that it is absent.
    """
    self._digests |= {
      (n, s): value for n, (value, s) in dependencies.items() if s
    }
    present = {}
    for name, was in dependencies.items():
      present[name] = now = self.just_seen.get(name) or self.observe(name)
      if now[0] != was[0]:
        if not (now[0] == ABSENT and may_be_gone and may_be_gone(name)):
          return None
        present[name] = was
    return present
