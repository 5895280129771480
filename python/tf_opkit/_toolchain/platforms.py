"""The systems and processors that a portable library can be built for."""

import os
from typing import NamedTuple

from tf_opkit._errors import BuildError
from tf_opkit._runtime import filenames

VARIABLE = "OPKIT_PLATFORM"


class Platform(NamedTuple):
  """A system on a processor.

  Attributes:
    name: What users call it.
    triple: zig's name for it, with the oldest release that a library runs on.
    tag: The tag of a cross-compiled wheel.
    suffix: That of a shared library.
    adapters: Those of tf_ops/portable that have been tested there.
  """

  name: str
  triple: str
  tag: str
  suffix: str
  adapters: tuple[str, ...]

  @property
  def system(self) -> str:
    """One of "linux", "macos" and "windows"."""
    return self.name.partition("-")[0]


def _linux(machine: str) -> Platform:
  return Platform(
    f"linux-{machine}",
    f"{machine}-linux-gnu.2.17",
    f"manylinux_2_17_{machine}",
    ".so",
    filenames.ADAPTERS,
  )


_WINDOWS = Platform(
  "windows-x86_64",
  "x86_64-windows-gnu",
  "win_amd64",
  ".dll",
  ("onnxruntime", "torch"),
)
_MACOS = Platform(
  "macos-arm64", "aarch64-macos.12.0", "macosx_12_0_arm64", ".dylib", ()
)
ALL = {
  x.name: x for x in (_linux("x86_64"), _linux("aarch64"), _MACOS, _WINDOWS)
}


def other(name: str) -> Platform | None:
  """Returns one of `ALL`, or None for "" and for this machine's own platform."""
  return None if name in ("", f"linux-{os.uname().machine}") else ALL[name]


def given() -> Platform | None:
  """Returns `other` of what `VARIABLE` names."""
  name = os.environ.get(VARIABLE, "").strip()
  try:
    return other(name.lower())
  except KeyError:
    raise BuildError(
      f"{VARIABLE} is {name!r}, which is unknown. Choose one of {', '.join(ALL)}."
    ) from None
