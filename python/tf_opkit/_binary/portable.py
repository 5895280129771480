"""Asks a portable library what it holds, through opkit/private/exports.h."""

import ctypes
import dataclasses
from collections.abc import Mapping, Sequence

from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import attrs, contents, specs
from tf_opkit._standalone import wire

_Say = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)


@dataclasses.dataclass(frozen=True)
class Op:
  """A portable op.

  Attributes:
    signature: What its specs say.
    op_def: The same, with its docs, serialized.
    kernels: For each, the type that some attrs must be.
    obstacle: Why XLA and JAX cannot run it, or "".
    is_elementwise: Whether it may be given a whole batch at once.
    bindings: For each kernel, its address and what each parameter gets.
  """

  signature: specs.Signature
  op_def: bytes
  kernels: Sequence[Mapping[str, str]]
  obstacle: str
  is_elementwise: bool
  bindings: Sequence[str]


def describe(library: ctypes.CDLL) -> dict[str, dict[str, list[str]]]:
  """Returns, by op, the values that a loaded library gives for each key."""
  said: list[tuple[bytes, bytes]] = []
  library.opkit_describe_1(_Say(lambda key, value: said.append((key, value))))
  found: dict[str, dict[str, list[str]]] = {}
  for key, raw in said:
    try:
      value = raw.decode()
    except UnicodeError:
      raise OpLibraryError(
        f"has text that is not UTF-8: {raw!r:.80}. Save its sources as UTF-8."
      ) from None
    if key == b"op":
      if value in found:
        raise OpLibraryError(f"declares {value} twice. Rename one.")
      fields = found[value] = {}
    elif key == b"parameter":
      fields["binding"][-1] += f" {value}"
    elif key == b"type":
      fields["kernel"][-1] += f" {value}"
    else:
      fields.setdefault(key.decode(), []).append(value)
  return found


def _op(name: str, fields: Mapping[str, list[str]]) -> Op:
  signature = specs.parse(
    name, *(fields.get(key, []) for key in ("input", "output", "attr"))
  )
  kernels = [
    dict(pair.split("=") for pair in line.split()) for line in fields["kernel"]
  ]
  for i, kernel in enumerate(kernels):
    for attr, value in kernel.items():
      try:
        signature.attrs[attr].check(value)
      except ValueError as error:
        raise ValueError(f"in kernel {i + 1}, {error}") from None
    for k, other in enumerate(kernels[:i]):
      if all(other.get(attr, x) == x for attr, x in kernel.items()):
        raise ValueError(f"kernels {k + 1} and {i + 1} take the same types")
  return Op(
    signature,
    signature.serialized("".join(fields.get("doc", [])), "stateful" in fields),
    kernels,
    "".join(fields.get("obstacle", [])),
    "elementwise" in fields,
    fields.get("binding", []),
  )


def ops_of(library: ctypes.CDLL) -> list[Op]:
  """Returns a loaded library's ops.

  Raises:
    OpLibraryError: One is declared wrongly. The text follows the library's name.
  """
  found, problems = [], []
  for name, fields in describe(library).items():
    problems += fields.get("problem", [])
    try:
      found += [] if "problem" in fields else [_op(name, fields)]
    except ValueError as error:
      problems.append(f"{name}: {error}.")
  if problems:
    raise OpLibraryError("\n  ".join(["has a faulty OPKIT_OP:", *problems]))
  return found


def _kernel_def(op: Op, types: Mapping[str, str]) -> bytes:
  constraints = [
    (3, wire.message([(1, attr), (2, attrs.serialized("type", [name]))]))
    for attr, name in types.items()
  ]
  return wire.message([(1, op.signature.name), (2, "CPU"), *constraints])


def contents_of(ops: Sequence[Op]) -> contents.Contents:
  """Returns what ops register with any TensorFlow."""
  return contents.Contents(
    wire.message((1, op.op_def) for op in ops),
    sorted(_kernel_def(op, types) for op in ops for types in op.kernels),
  )
