"""All that differs between Linux, macOS and Windows."""

import ctypes
import os
import re
import sys
from typing import Any

# Whether TensorFlow gives a shape rule its attrs and constant inputs.
HAS_WHOLE_SHAPE_RULES = sys.platform == "linux"
CAN_DELETE_LOADED_FILES = sys.platform != "win32"

NAME = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, "Linux")
SUFFIX = {"Linux": ".so", "macOS": ".dylib", "Windows": ".dll"}[NAME]
TENSORFLOW_LIBRARIES = {
  "Linux": [f"libtensorflow_{x}.so.2" for x in ("framework", "cc")],
  "macOS": [f"@rpath/libtensorflow_{x}.2.dylib" for x in ("framework", "cc")],
  "Windows": [
    f"_pywrap_tensorflow_{x}" for x in ("common.dll", "internal.pyd")
  ],
}[NAME]


def if_loaded(file: str) -> ctypes.CDLL | None:
  """Returns the library with a path or a name, without loading it."""
  if sys.platform == "win32":
    find: Any = ctypes.WinDLL("kernel32").GetModuleHandleW
    find.restype = ctypes.c_void_p
    return ctypes.CDLL(file, handle=x) if (x := find(file)) else None
  try:
    return ctypes.CDLL(file, os.RTLD_NOLOAD)
  except OSError:
    return None


def loaded_files() -> set[str]:
  """Returns the paths of the process's libraries. Only Linux lists them in a file."""
  if sys.platform != "linux":
    return set()
  with open("/proc/self/maps", "rb") as maps:
    return set(map(os.fsdecode, re.findall(rb"(?m) (/.*\.so)$", maps.read())))


def missing_library(error: OSError) -> str:
  """Returns the name of the library that a load could not find, or ""."""
  found = re.match(r"([^/:]+): cannot open", str(error))  # From glibc.
  return found[1] if found else ""
