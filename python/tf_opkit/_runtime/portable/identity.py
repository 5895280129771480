"""An op is known by its name in JAX and PyTorch, as it is in TensorFlow.

So one library in a process has each name. A new build of that library takes the
place of the last.
"""

import hashlib
import sys
import threading
import types
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .portable_op import Op

TITLES = {"jax": "JAX", "torch": "PyTorch"}


class Build(NamedTuple):
  """One build of a library.

  Attributes:
    library: Its path, or the module that is built from its sources.
    digest: Of its bytes.
    module: The name by which pickle can import its functions.
  """

  library: str
  digest: str
  module: str


# Each wheel has a copy of this file, and all of them share these. Their form must stay.
_lock = vars(sys).setdefault("_opkit_lock", threading.RLock())
# By host and op: the library, and the copy of this file that serves it.
_owners: dict[tuple[str, str], tuple[str, str]] = vars(sys).setdefault(
  "_opkit_owners", {}
)
# By host and library: the digest and the module of its latest build.
_latest: dict[tuple[str, str], tuple[str, types.ModuleType]] = vars(
  sys
).setdefault("_opkit_latest", {})


def loaded(host: str, digest: str) -> types.ModuleType | None:
  """Returns the module of a build, if it is the one that a host runs."""
  with _lock:
    found = (x for key, x in _latest.items() if key[0] == host)
    return next((module for own, module in found if own == digest), None)


def load(
  host: str,
  build: Build,
  ops: Mapping[str, Op],
  make: Callable[[types.ModuleType | None], types.ModuleType],
) -> types.ModuleType:
  """Returns the module of a build, or raises ValueError if an op's name is taken.

  Args:
    host: "jax" or "torch".
    build: What to load.
    ops: Its ops.
    make: Gives them to the host. It gets the module of the last build, if any.
  """
  own = build.library, __name__
  with _lock:
    if module := loaded(host, build.digest):
      return module
    keys = {name: (host, name.replace(">", "_")) for name in ops}
    for name, key in keys.items():
      if (owner := _owners.get(key, own))[0] != build.library:
        raise ValueError(
          f"has the op {name}, which is taken in {TITLES[host]} by {owner[0]}. Load "
          f'only one of them, or rename the op: OPKIT_OP("MyProject>{name}").'
        )
      if owner != own:
        raise ValueError("has changed since it was imported. Restart Python.")
    _owners.update(dict.fromkeys(keys.values(), own))
    module = make(_latest.get((host, build.library), ("", None))[1])
    _latest[host, build.library] = build.digest, module
    return module


def name_in_old_exports(host: str, ops: Mapping[str, Op]) -> str:
  """Returns what the first exports call a library, or "" if an old wheel has that.

  Users have such files. The name is a hash of all the library's declarations.
  """
  form = [
    (op.signature.serialized("", op.is_stateful), op.gradient, op.constants)
    for _, op in sorted(ops.items())
  ]
  name = f"opkit_{host}_{hashlib.sha256(repr(form).encode()).hexdigest()[:12]}"
  taken = vars(sys).setdefault("_opkit_names", {})
  return name if taken.setdefault(name, __name__) == __name__ else ""
