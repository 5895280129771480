"""Reads what opkit/op.h leaves in a binary that this machine cannot load."""

import re
import struct
from collections.abc import Iterable

from tf_opkit._runtime.opdef import attrs
from tf_opkit._runtime.portable import abi

_KERNEL = re.compile(rb"opkit: kernel: \0(.)", re.DOTALL)
_PARAMETER = struct.Struct("5b")
_C_API = re.compile(rb"TF_Version\0(?:TF_\w+\0)+")
_BINDING = re.compile(rb"\n(\d+) (\d+) \w+ ([_?][!-~]+)(?=\n)")


def _parameter(
  role: int, kind: int, rank: int, is_list: int, is_dynamic: int
) -> str:
  if role >= len(abi.ROLES):
    return ("Context", "State")[role - len(abi.ROLES)]
  if (name := abi.ROLES[role]) == "attr":
    text = f"{abi.KINDS[kind]} attr"
  else:
    details = [
      attrs.TYPE_NAMES[kind] if kind else "void",
      *[str(rank)] * (rank >= 0),
    ]
    text = f"{'Dynamic' * is_dynamic}{name.title()}<{', '.join(details)}>"
  return f"List<{text}>" if is_list else text


def kernels(objects: Iterable[bytes]) -> set[str]:
  """Describes the parameters of each kernel in object files. See twin.h."""
  found = set()
  for data in objects:
    for mark in _KERNEL.finditer(data):
      fields = data[mark.end() : mark.end() + ord(mark[1]) * _PARAMETER.size]
      names = (_parameter(*x) for x in _PARAMETER.iter_unpack(fields))
      found.add(f"({', '.join(names)})")
  return found


def private_symbols(text: bytes, release: str = "") -> list[str]:
  """Returns the symbols in a table like that of bindings.h, for a release or all."""
  return [
    symbol.decode()
    for first, last, symbol in _BINDING.findall(text)
    if not release or int(first) <= int(release.partition(".")[2]) <= int(last)
  ]


def tensorflow_symbols(library: bytes, release: str) -> list[str]:
  """Returns what a library looks for in a release of TensorFlow, such as "2.22"."""
  names = [x for found in _C_API.findall(library) for x in found.split(b"\0")]
  return [
    *map(bytes.decode, filter(None, names)),
    *private_symbols(library, release),
  ]
