"""Asks a portable library what it holds, through opkit/private/exports.h."""

import ctypes
import dataclasses
from collections.abc import Mapping, Sequence

from tf_opkit._library import attrs, contents, specs, wire
from tf_opkit._toolchain import errors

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
  """

  signature: specs.Signature
  op_def: bytes
  kernels: Sequence[Mapping[str, str]]
  obstacle: str
  is_elementwise: bool


def describe(library: ctypes.CDLL) -> dict[str, dict[str, list[str]]]:
  """Returns, by op, the values that a loaded library gives for each key."""
  said: list[tuple[bytes, bytes]] = []
  library.opkit_describe_1(_Say(lambda key, value: said.append((key, value))))
  found: dict[str, dict[str, list[str]]] = {}
  for key, raw in said:
    try:
      value = raw.decode()
    except UnicodeError:
      raise errors.OpLibraryError(
        f"has text that is not UTF-8: {raw!r:.80}. Save its sources as UTF-8."
      ) from None
    if key == b"op":
      if value in found:
        raise errors.OpLibraryError(f"declares {value} twice. Rename one.")
      facts = found[value] = {}
    elif key == b"parameter":
      facts["binding"][-1] += f" {value}"
    elif key == b"type":
      facts["kernel"][-1] += f" {value}"
    else:
      facts.setdefault(key.decode(), []).append(value)
  return found


def _op(name: str, facts: Mapping[str, list[str]]) -> Op:
  signature = specs.parse(
    name, *(facts.get(key, []) for key in ("input", "output", "attr"))
  )
  kernels = [
    dict(pair.split("=") for pair in line.split()) for line in facts["kernel"]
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
    signature.serialized("".join(facts.get("doc", [])), "stateful" in facts),
    kernels,
    "".join(facts.get("obstacle", [])),
    "elementwise" in facts,
  )


def ops_of(library: ctypes.CDLL) -> list[Op]:
  """Returns a loaded library's ops.

  Raises:
    OpLibraryError: One is declared wrongly. The text follows the library's name.
  """
  found, problems = [], []
  for name, facts in describe(library).items():
    problems += facts.get("problem", [])
    try:
      found += [] if "problem" in facts else [_op(name, facts)]
    except ValueError as error:
      problems.append(f"{name}: {error}.")
  if problems:
    raise errors.OpLibraryError(
      "\n  ".join(["has a faulty OPKIT_OP:", *problems])
    )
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
