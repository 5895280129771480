"""Says in plain words why a library does not load."""

import ctypes
import re
from collections.abc import Sequence

from tf_opkit import _text
from tf_opkit._binary import dynamic_linker, elf
from tf_opkit._toolchain import target

_MOST_SYMBOLS_SHOWN = 10

# A wheel's Abseil is in a namespace named for its release, which therefore tells
# the TensorFlow that a library without a record was built for.
_TENSORFLOW_BY_ABSEIL = {
  "20230125": "2.15 or older",
  "20230802": "2.16 to 2.19",
  "20250127": "2.20",
  "20250814": "2.21",
  "20260526": "2.22",
}

# By a missing symbol's demangled name.
_SYMBOL_ADVICE = {
  r"^(GOMP|omp|__kmpc)_": "Link with -fopenmp too.",
  r"^__(a|hwa|m|t|ub)san_": (
    "Link with the -fsanitize flag that it was compiled with and, for clang, with "
    "-shared-libsan."
  ),
  r"^(__gcov|llvm_gcda)_": "Link with --coverage too.",
  r"(DataTypeToEnum|IsValidDataType)<std::": (
    "A string tensor holds tensorflow::tstring, and not std::string."
  ),
  r"std::string\b": (  # How the old ABI's name reads.
    "Some code was compiled with -D_GLIBCXX_USE_CXX11_ABI=0, unlike TensorFlow. "
    "Remove that flag."
  ),
  r"std::__1::": "It was compiled for libc++, unlike TensorFlow. Remove -stdlib.",
  r"google::protobuf::": (
    "Compile with TensorFlow's own protobuf, and generate code with the protoc of "
    "that version."
  ),
}

# By the dynamic linker's message, as it gives no error code.
_MESSAGE_ADVICE = {
  r"version .(GLIBCXX|CXXABI|GCC)_": (
    "The C++ library that Python loads is older than the compiler's. Build with "
    "an older compiler (set CC or CXX), or give Python a newer libstdc++; in "
    "conda: conda install -c conda-forge libstdcxx"
  ),
  r"version .GLIBC_": (
    "It was built on a newer Linux than this one. Rebuild it here, or on an older."
  ),
  r"static TLS block": (
    "Python has no room left for its thread-local data. Start Python with that "
    "file in LD_PRELOAD."
  ),
  r"executable stack": "Link it with -Wl,-z,noexecstack.",
  r"failed to map segment": (
    "Its file system may forbid running code (noexec), or memory is short. Move "
    "it, or set OPKIT_CACHE to another folder."
  ),
}
_OTHERWISE = "Rebuild it on this machine, and whatever it links to."


def explain(library: elf.Elf, tensorflow: target.Target, message: str) -> str:
  """Says why a library did not load, given TensorFlow's message.

  Call it in a process that has loaded both of TensorFlow's libraries.
  """
  needed = dynamic_linker.dependencies(library)
  for name, path in needed.items():
    if not (path or dynamic_linker.loaded_path(name)):
      return (
        f"needs {name}, which was not found. Put that beside it and link "
        "with -Wl,-rpath,$ORIGIN, or add its folder to LD_LIBRARY_PATH."
      )
  advice = [v for k, v in _MESSAGE_ADVICE.items() if re.search(k, message)]
  if not advice and (symbols := _undefined(library, tensorflow)):
    return _other_build(symbols, tensorflow) or _missing(symbols)
  if dynamic_linker.loaded_path(library.path):
    return f"is refused by TensorFlow: {message}\nMend its REGISTER_OP."
  return "\n".join([f"does not load: {message}", *(advice or [_OTHERWISE])])


def _undefined(library: elf.Elf, tensorflow: target.Target) -> list[str]:
  said = dynamic_linker.ldd(["-r", library.path], tensorflow.root)
  return [
    symbol
    for symbol in dict.fromkeys(
      re.findall(r"undefined symbol: ([^\s,]+)", said)
    )
    if not dynamic_linker.address_of(symbol, "")
    and not any(dynamic_linker.address_of(symbol, x) for x in library.needed)
  ]


def _other_build(symbols: Sequence[str], tensorflow: target.Target) -> str:
  for release in re.findall(r"4absl12lts_(\d{8})", " ".join(symbols)):
    if release not in tensorflow.abi:
      known = _TENSORFLOW_BY_ABSEIL.get(release)
      theirs = (
        f"TensorFlow {known} from pip"
        if known
        else "another build of TensorFlow"
      )
      return (
        f"was built for {theirs}, with the ABI of Abseil {release}, but "
        f"{tensorflow.version} is installed, which has another. Rebuild it "
        "against this TensorFlow, and with no other copy of Abseil."
      )
  return ""


def _advice_on(symbol: str) -> str:
  if dynamic_linker.address_of(symbol, target.FRAMEWORK):
    return f"Link it to {target.FRAMEWORK}."
  if dynamic_linker.address_of(symbol, target.TENSORFLOW_CC):
    return (
      f"The wheel has some in {target.TENSORFLOW_CC}: add "
      "@opkit//third_party/tensorflow:tensorflow_cc to `deps`, "
      "or pass tensorflow_cc=True or --tensorflow-cc."
    )
  name = demangle(symbol)
  return next(
    (
      text
      for pattern, text in _SYMBOL_ADVICE.items()
      if re.search(pattern, name)
    ),
    "Define each one, or link the library that does.",
  )


def _missing(symbols: Sequence[str]) -> str:
  lines = ["uses symbols that nothing defines:"]
  lines += [f"  {demangle(x)}" for x in symbols[:_MOST_SYMBOLS_SHOWN]]
  if len(symbols) > _MOST_SYMBOLS_SHOWN:
    lines.append(f"  and {len(symbols) - _MOST_SYMBOLS_SHOWN} more")
  return "\n".join([*lines, *sorted(set(map(_advice_on, symbols)))])


def demangle(symbol: str) -> str:
  """Returns a C++ symbol as its source spells it, and any other as it is."""
  function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
  function.restype = ctypes.c_char_p
  mangled = symbol.encode(errors="replace")
  name = symbol.startswith("_Z") and function(mangled, None, None, None)
  return _text.decode(name) if name else symbol
