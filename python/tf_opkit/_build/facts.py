"""What a result depends on, and whether that still holds.

A fact's name is a letter for its kind, then a path. A relative path starts at
whichever folder is current when the fact is checked, as it would for a compiler.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

# Each has a value, and the stamp of a file that is known to have that value.
Facts: TypeAlias = dict[str, tuple[str, str]]

READ = "r"  # What a file or a folder holds.
SEEN = "s"  # Whether there is a file or a folder.
LINK = "l"  # Where its links lead.
GIVEN = "="  # No path, but a value that `Observer` is given.

ABSENT = "absent"
UNSURE: Facts = {f"{GIVEN}sure": ("no", "")}  # It never holds.


def stamp(status: os.stat_result) -> str:
  """Returns what any write to a file changes, as tracer.c does."""
  times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
  return f"{status.st_ino} {status.st_size} {times}"


def tick(status: os.stat_result) -> int:
  """Returns the nanoseconds within which two writes might leave one stamp."""
  return 2 * 10**7 if status.st_ctime_ns % 10**9 else 2 * 10**9


def merge(all_facts: Iterable[Facts]) -> Facts:
  """Returns all the facts at once. If two disagree, they never hold."""
  merged: Facts = {}
  for facts in all_facts:
    for name, fact in facts.items():
      if merged.setdefault(name, fact)[0] != fact[0]:
        merged |= UNSURE
  return merged


def likeliest_to_fail_first(facts: Facts) -> Facts:
  """Puts the newest files first, so that a stale result is soon known to be."""

  def order(name: str) -> float:
    changed = facts[name][1].rpartition(" ")[2]
    return -float(changed or "inf") if name[0] in (READ, GIVEN) else 0

  return {name: facts[name] for name in sorted(facts, key=order)}


def _digest(path: str, status: os.stat_result) -> str:
  digest = hashlib.sha256()
  if stat.S_ISDIR(status.st_mode):
    digest.update(ascii(sorted(os.listdir(path))).encode())
  elif stat.S_ISREG(status.st_mode):
    with open(path, "rb", buffering=0) as file:
      while block := file.read(1 << 18):
        digest.update(block)
  else:
    return os.urandom(
      16
    ).hex()  # A pipe, which may say something else next time.
  return digest.hexdigest()[:32]


class Observer:
  """Looks at files as they are now, and reads none whose stamp it knows."""

  def __init__(self, given: Mapping[str, str]) -> None:
    self.given: Facts = {GIVEN + k: (value, "") for k, value in given.items()}
    self._digests: dict[tuple[str, str], str] = {}

  def observe(self, name: str) -> tuple[str, str]:
    """Returns the present state of the fact of that name."""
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
    self, facts: Facts, may_be_gone: Callable[[str], bool] | None = None
  ) -> Facts | None:
    """Returns the facts with their present stamps, or None unless all hold.

    Args:
      facts: Those that held once.
      may_be_gone: Says of a fact's name whether to overlook that it is absent.
    """
    self._digests |= {(n, s): value for n, (value, s) in facts.items() if s}
    present = {}
    for name, was in facts.items():
      present[name] = now = self.observe(name)
      if now[0] != was[0]:
        if not (now[0] == ABSENT and may_be_gone and may_be_gone(name)):
          return None
        present[name] = was
    return present
