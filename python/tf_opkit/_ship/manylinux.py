"""Finds the oldest Linux that binaries run on, as a manylinux tag (PEP 600).

auditwheel is the authority, but a Bazel action cannot import it. A test compares the
table below with auditwheel's policies.
"""

import fnmatch
import re
from collections.abc import Iterable

from tf_opkit._binary import elf
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import target

# For each manylinux_2_N, the newest symbol versions that every such system has, on
# both x86-64 and AArch64.
_FAMILIES = ("GLIBCXX_3.4.", "CXXABI_1.3.", "GCC_")
_POLICIES = {
  17: (19, 7, 4.8),
  24: (22, 10, 4.8),
  26: (22, 10, 4.8),
  27: (24, 11, 7),
  28: (24, 11, 7),
  31: (28, 12, 7),
  34: (29, 13, 7),
  35: (30, 13, 12),
  36: (30, 13, 12),
  38: (30, 13, 12),
  39: (33, 15, 14),
}

_SYSTEM = re.compile(
  r"(lib(c|dl|gcc_s|m|pthread|resolv|rt|stdc\+\+|util)|ld-linux[\w-]*)\.so\.\d"
)


# NVIDIA's driver must match the machine's kernel module, so no wheel may hold it.
DRIVER = ("libcuda.so*", "libnvidia-*", "libnvcuvid.so*", "libnvoptix.so*")


def refuse_simulated(library: elf.Elf) -> None:
  """Raises if a library for a wheel could run on no real GPU."""
  if library.is_simulated:
    raise BuildError(
      f"{library.path} was built for the simulated GPU, so it cannot be shipped. "
      "Build it with --config=cuda."
    )


def foreign(library: elf.Elf) -> list[str]:
  """Returns the shared libraries that it links to and that a system may lack."""
  return [
    name
    for name in library.needed
    if not _SYSTEM.fullmatch(name)
    and name not in (target.FRAMEWORK, target.TENSORFLOW_CC)
    and not any(fnmatch.fnmatch(name, pattern) for pattern in DRIVER)
  ]


def floor_of(symbol_version: str) -> int | None:
  """Returns the N of the oldest manylinux_2_N with a symbol version, if any has it."""
  alias = {
    "CXXABI_1.3": "GLIBC_2.0",
    "CXXABI_FLOAT128": "GLIBC_2.24",
    "CXXABI_TM_1": "GLIBC_2.17",
    "GLIBCXX_3.4": "GLIBC_2.0",
    "GLIBC_ABI_DT_RELR": "GLIBC_2.36",
  }.get(symbol_version, symbol_version)
  if glibc := re.fullmatch(r"GLIBC_2\.(\d+)(\.\d+)?", alias):
    return min(
      (n for n in _POLICIES if n >= int(glibc[1])), default=int(glibc[1])
    )
  for i, family in enumerate(_FAMILIES):
    if found := re.fullmatch(rf"{family}(\d+(\.\d+)?)(\.\d+)?", alias):
      fitting = (n for n, x in _POLICIES.items() if x[i] >= float(found[1]))
      return min(fitting, default=None)
  return None


def floor(libraries: Iterable[elf.Elf]) -> tuple[int, str]:
  """Returns the N of the oldest manylinux_2_N that they all run on, and the cause."""
  found = [(17, "")]
  for library in libraries:
    for name, symbol_version in library.needed_versions:
      if _SYSTEM.fullmatch(name):
        cause = f"{library.path} needs {symbol_version}"
        if not (minor := floor_of(symbol_version)):
          raise BuildError(
            f"{cause}, which no known manylinux tag promises. Build "
            "with an older compiler, or link with -static-libstdc++ -static-libgcc."
          )
        found.append((minor, cause))
  return max(found)


def verify(libraries: Iterable[elf.Elf], minor: int) -> None:
  """Raises unless the tag manylinux_2_`minor` is correct for the libraries."""
  for library in (libraries := list(libraries)):
    if names := foreign(library):
      raise BuildError(
        f"{library.path} links to {names[0]}, which a manylinux wheel may not "
        "expect. Link it statically, or leave out `manylinux` and run auditwheel."
      )
  needed, cause = floor(libraries)
  if needed > minor:
    raise BuildError(
      f"The tag manylinux_2_{minor} would be false: {cause or 'it is too old'}. "
      f'Write manylinux = "manylinux_2_{needed}", or build with an older glibc.'
    )
