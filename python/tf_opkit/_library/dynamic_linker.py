"""Asks the dynamic linker what is loaded, what a file needs and what is amiss."""

import ctypes
import os
import re
import subprocess
from collections.abc import Sequence

from tf_opkit._library import elf
from tf_opkit._toolchain import target

_RTLD_DI_LINKMAP = 2
_MOST_SYMBOLS_SHOWN = 10

# A wheel's Abseil is in a namespace named for its release, which therefore tells
# the TensorFlow that a library without a record was built for.
_TENSORFLOW_BY_ABSEIL = {
  "20230125": "2.15 or older",
  "20230802": "2.16 to 2.19",
  "20260526": "2.22",
}


def loaded_path(name: str) -> str | None:
  """Returns the file behind a path or soname, if this process has loaded it."""
  try:
    library = ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
  except OSError:
    return None
  link_map = ctypes.POINTER(ctypes.c_char_p)()
  ctypes.CDLL(None).dlinfo(
    ctypes.c_void_p(library._handle), _RTLD_DI_LINKMAP, ctypes.byref(link_map)
  )
  return os.fsdecode(link_map[1])


def unloaded_dependencies(path: str) -> list[str]:
  """Lists the files that loading `path` would bring in, each after its own."""
  found = dict(re.findall(r"^\t(.+?) => (.+) \(0x", _ldd([path]), re.MULTILINE))
  ordered, seen = [], set()

  def visit(file: str) -> None:
    for name in elf.Elf(file).needed:
      dependency = found.get(name, name)
      if name not in seen and "/" in dependency and not loaded_path(name):
        seen.add(name)
        visit(dependency)
        ordered.append(dependency)

  visit(path)
  return ordered


def explain(path: str, tensorflow: target.Target, message: str) -> str:
  """Says why `path` did not load, given `dlopen`'s message.

  Call it in a process that has loaded both of TensorFlow's libraries.
  """
  absent = re.search(r"([^\s:]+): cannot open shared object file", message)
  if absent:
    return (
      f"needs {absent[1]}, which was not found. Put that beside it and link "
      "with -Wl,-rpath,$ORIGIN, or add its folder to LD_LIBRARY_PATH."
    )
  symbols = [
    symbol
    for symbol in dict.fromkeys(
      re.findall(
        r"undefined symbol: ([^\s,]+)",
        _ldd(["-r", path], tensorflow.root),
      )
    )
    if not hasattr(ctypes.pythonapi, symbol)
  ]
  if "undefined symbol" not in message or not symbols:
    return f"does not load: {message}"
  return _other_version(symbols, tensorflow) or _missing(symbols, tensorflow)


def _other_version(symbols: Sequence[str], tensorflow: target.Target) -> str:
  config = os.path.join(tensorflow.root, "include/absl/base/options.h")
  with open(config, encoding="utf-8") as file:
    ours = re.findall(r"NAMESPACE_NAME lts_(\d{8})", file.read())
  for release in re.findall(r"4absl12lts_(\d{8})", " ".join(symbols)):
    if release not in ours:
      theirs = _TENSORFLOW_BY_ABSEIL.get(release, "of another version")
      return (
        f"was built for TensorFlow {theirs} (it uses Abseil {release}), but "
        f"{tensorflow.version} is installed. Rebuild it against this "
        "TensorFlow, and with no other copy of Abseil."
      )
  return ""


def _missing(symbols: Sequence[str], tensorflow: target.Target) -> str:
  framework = ctypes.CDLL(target.FRAMEWORK)
  tensorflow_cc = ctypes.CDLL(target.TENSORFLOW_CC)
  lines = ["uses symbols that nothing defines:"]
  advice = set()
  for index, symbol in enumerate(symbols):
    name = _demangle(symbol)
    if index < _MOST_SYMBOLS_SHOWN:
      lines.append(f"  {name}")
    if hasattr(framework, symbol):
      advice.add(f"Link it to {target.FRAMEWORK}.")
    elif hasattr(tensorflow_cc, symbol):
      advice.add(
        f"The wheel has some in {target.TENSORFLOW_CC}: add "
        "@opkit//third_party/tensorflow:tensorflow_cc to `deps`, "
        "or pass tensorflow_cc=True or --tensorflow-cc."
      )
    elif re.search(r"std::string\b", name):  # How the old ABI's name reads.
      advice.add(
        "Some code was compiled with -D_GLIBCXX_USE_CXX11_ABI=0, unlike "
        f"TensorFlow {tensorflow.version}. Remove that flag."
      )
    else:
      advice.add("Define each one, or link the library that does.")
  if len(symbols) > _MOST_SYMBOLS_SHOWN:
    lines.append(f"  and {len(symbols) - _MOST_SYMBOLS_SHOWN} more")
  return "\n".join([*lines, *sorted(advice)])


def _demangle(symbol: str) -> str:
  demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
  demangle.restype = ctypes.c_char_p
  name = symbol.startswith("_Z") and demangle(symbol.encode(), None, None, None)
  return name.decode() if name else symbol


def _ldd(arguments: Sequence[str], also_search: str = "") -> str:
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
