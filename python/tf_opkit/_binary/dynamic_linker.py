"""Asks the dynamic linker what is loaded, and what a file would bring in."""

import ctypes
import functools
import os
import pathlib
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tf_opkit._binary import elf

# OpRegistry::Global(). Every library that links to TensorFlow can look it up.
OP_REGISTRY = "_ZN10tensorflow10OpRegistry6GlobalEv"

_RTLD_DI_LINKMAP = 2

# A process with TensorFlow has these already, whatever an op library links to.
_PLATFORM = {
  *("libtensorflow_framework", "libtensorflow_cc", "libstdc++", "libgcc_s"),
  *("libc", "libm", "libdl", "librt", "libpthread"),
}
_SANITIZER = r"lib(clang_rt\.)?(a|hwa|l|m|t)san\b"


class _LinkMap(ctypes.Structure):
  _fields_ = (
    ("base", ctypes.c_void_p),
    ("name", ctypes.c_char_p),
    ("dynamic", ctypes.c_void_p),
    ("next", ctypes.c_void_p),
  )


@functools.cache
def _libc() -> Any:
  libc = ctypes.CDLL(None)
  libc.dlopen.restype = libc.dlsym.restype = ctypes.c_void_p
  libc.dlerror.restype = ctypes.c_char_p
  return libc


def load_lazily(path: str) -> ctypes.CDLL:
  """Loads a library, and binds each function only when it is first called.

  ctypes would bind them all, and TensorFlow has hundreds of thousands.
  """
  if not (handle := _libc().dlopen(os.fsencode(path), os.RTLD_LAZY)):
    raise OSError(os.fsdecode(_libc().dlerror()))
  return ctypes.CDLL(path, handle=handle)


def _handle(name: str | None) -> ctypes.c_void_p:
  """The handle of a loaded path or soname, or of the program, or a null one."""
  file = name and os.fsencode(name)
  return ctypes.c_void_p(_libc().dlopen(file, os.RTLD_LAZY | os.RTLD_NOLOAD))


def _link_map(name: str | None) -> _LinkMap | None:
  if not (handle := _handle(name)):
    return None
  found = ctypes.POINTER(_LinkMap)()
  _libc().dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(found))
  return found.contents


def loaded_path(name: str) -> str | None:
  """Returns the path by which a path or soname was loaded, if it was."""
  link_map = _link_map(name)
  return os.fsdecode(link_map.name) if link_map else None


def address_of(symbol: str, name: str) -> int:
  """Returns where a loaded library, or one that it needs, has a symbol, or 0."""
  handle = _handle(name)
  return (handle and _libc().dlsym(handle, os.fsencode(symbol))) or 0


def _mappings() -> list[tuple[range, str]]:
  text = os.fsdecode(pathlib.Path("/proc/self/maps").read_bytes())
  return [
    (range(int(start, 16), int(end, 16)), path.replace("\\012", "\n"))
    for start, end, path in re.findall(
      r"(?m)^(\w+)-(\w+)(?: \S+){4} +(/.*)", text
    )
  ]


def _behind(link_map: _LinkMap, mappings: Sequence[tuple[range, str]]) -> str:
  return next((path for at, path in mappings if link_map.dynamic in at), "")


def mapped_file(name: str) -> str | None:
  """Returns where the file behind a loaded path or soname lies now.

  If it has been deleted or replaced, no file has the path that is returned.
  """
  link_map = _link_map(name)
  return _behind(link_map, _mappings()) if link_map else None


def _link_maps() -> Iterator[_LinkMap]:
  link_map = _link_map(None)
  while link_map and link_map.next:
    yield (link_map := _LinkMap.from_address(link_map.next))


def any_outside(folder: str, symbols: Sequence[str]) -> bool:
  """Whether a loaded library that is not in a folder can look up one of the symbols."""
  inside, names = os.fsencode(f"{folder}/"), list(map(os.fsencode, symbols))
  dlopen, dlsym = _libc().dlopen, _libc().dlsym
  for link_map in _link_maps():
    if not (path := link_map.name).startswith(inside) and (
      handle := ctypes.c_void_p(dlopen(path, os.RTLD_LAZY | os.RTLD_NOLOAD))
    ):
      for name in names:
        if dlsym(handle, name):
          return True
  return False


def loaded_with(symbol: str) -> list[tuple[str, str]]:
  """Lists, as they were loaded, the libraries that can look up a symbol.

  Returns:
    The `loaded_path` and the `mapped_file` of each.
  """
  found, mappings = [], _mappings()
  for link_map in _link_maps():
    if address_of(symbol, path := os.fsdecode(link_map.name)):
      found.append((path, _behind(link_map, mappings)))
  return found


def _is_platform(name: str) -> bool:
  stem = name.rstrip(".0123456789")
  return stem.endswith(".so") and (
    stem[:-3] in _PLATFORM or stem.startswith("ld-linux")
  )


def dependencies(library: elf.Elf) -> dict[str, str]:
  """Maps all that a library needs, less the platform's, each after its own.

  Returns:
    For each name, the file that a new process would load, or "" if none.
  """
  if all(map(_is_platform, library.needed)):
    return {}
  found = dict(re.findall(r"(?m)^\t(.+?) => (.+) \(0x", ldd([library.path])))
  ordered, seen = {}, set()

  def visit(file: elf.Elf) -> None:
    for name in file.needed:
      if name not in seen and not _is_platform(name):
        seen.add(name)
        path = found.get(
          name, name if "/" in name and os.path.exists(name) else ""
        )
        if path:
          visit(elf.Elf(path))
        ordered[name] = path

  visit(library)
  return ordered


def sanitizers(needed: Mapping[str, str]) -> dict[str, str]:
  """Returns those of `dependencies` that must be a process's first library."""
  return {
    name: path for name, path in needed.items() if re.match(_SANITIZER, name)
  }


def ldd(arguments: Sequence[str], also_search: str = "") -> str:
  """Returns all that `ldd` prints."""
  folders = filter(None, [also_search, os.environ.get("LD_LIBRARY_PATH")])
  result = subprocess.run(
    ["ldd", *arguments],
    env={
      "PATH": f"{os.environ.get('PATH', '')}:{os.defpath}",
      "LD_LIBRARY_PATH": ":".join(folders),
    },
    capture_output=True,
    check=False,
  )
  return os.fsdecode(result.stdout + result.stderr)
