"""What a library registers with TensorFlow."""

import base64
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tf_opkit._runtime.opdef import wire

_BOOL_FIELD, _TYPE_FIELD = 5, 6  # In AttrValue and in its ListValue.

# An attr's value: the number of its field in AttrValue, and what that field holds.
Value = tuple[int, int | bytes]


class Kernel(NamedTuple):
  """The parts of a KernelDef by which TensorFlow chooses a kernel."""

  op: str
  device: str
  label: str
  priority: int
  constraints: Mapping[str, frozenset[Value]]

  @classmethod
  def parse(cls, kernel_def: bytes) -> "Kernel":
    """Reads a serialized KernelDef."""
    message = wire.Message(kernel_def)
    return cls(
      op=message.text(1),
      device=message.text(2),
      label=message.text(5),
      priority=message.number(6),
      constraints={
        constraint.text(1): values_in(constraint.message(2).message(1))
        for constraint in message.messages(3)
      },
    )

  def clashes_with(self, other: "Kernel") -> bool:
    """Whether some node matches both, so that TensorFlow can choose neither."""
    return (
      (self.op, self.device, self.label, self.priority)
      == (other.op, other.device, other.label, other.priority)
    ) and all(
      allowed & other.constraints.get(attr, allowed)
      for attr, allowed in self.constraints.items()
    )

  def readable_constraints(self) -> dict[str, list[str]]:
    """Returns the values allowed for each attr, with types by name."""
    return {
      attr: list(map(spelled, sorted(allowed)))
      for attr, allowed in self.constraints.items()
    }

  def __str__(self) -> str:
    label = f" labelled {self.label!r}" if self.label else ""
    return f"{self.device} kernel{label} for the op {self.op}"


def spelled(value: Value) -> str:
  """Returns a value as people write it."""
  field, held = value
  if field == _TYPE_FIELD:
    from tf_opkit._runtime.opdef import attrs  # A load is quicker without it.

    return dict[object, str](enumerate(attrs.TYPE_NAMES)).get(held, str(held))
  if isinstance(held, bytes):
    return repr(held.decode(errors="backslashreplace"))
  return str(bool(held) if field == _BOOL_FIELD else held)


def values_in(values: wire.Message) -> frozenset[Value]:
  """The strings, ints, bools and types of an AttrValue or of its ListValue."""
  return frozenset(
    [
      *((2, text) for text in values.blobs(2)),
      *((field, n) for field in (3, 5, 6) for n in values.numbers(field)),
    ]
  )


@dataclasses.dataclass(frozen=True)
class Contents:
  """The registrations of one file, without those of the files it links to.

  Attributes:
    op_list: A serialized OpList.
    kernel_defs: Serialized KernelDefs.
  """

  op_list: bytes
  kernel_defs: Sequence[bytes]

  @property
  def ops(self) -> list[str]:
    """The names of the ops that it declares."""
    return [op.text(1) for op in wire.Message(self.op_list).messages(1)]

  @property
  def kernels(self) -> list[Kernel]:
    """The kernels that it registers."""
    return [Kernel.parse(kernel_def) for kernel_def in self.kernel_defs]

  def is_utf8(self) -> bool:
    """Whether the docs of its ops are text that Python can read."""
    texts = []
    for op in wire.Message(self.op_list).messages(1):
      texts += op.blobs(5) + op.blobs(6) + op.message(8).blobs(2)
      for part, doc in ((2, 2), (3, 2), (4, 4)):  # Inputs, outputs and attrs.
        texts += [text for x in op.messages(part) for text in x.blobs(doc)]
    whole = b"\n".join(texts)
    return whole.decode(errors="ignore").encode() == whole

  def repeated_kernel(self) -> Kernel | None:
    """Returns a kernel that clashes with another of the same file, if any."""
    kernels = sorted(self.kernels, key=lambda kernel: kernel.op)
    for _, of_one_op in itertools.groupby(kernels, lambda kernel: kernel.op):
      for first, second in itertools.combinations(of_one_op, 2):
        if first.clashes_with(second):
          return first
    return None

  def to_json(self) -> dict[str, str]:
    """Returns the form that records and probes store."""
    return {
      "ops": base64.b64encode(self.op_list).decode(),
      "kernels": b" ".join(map(base64.b64encode, self.kernel_defs)).decode(),
    }

  @classmethod
  def from_json(cls, fields: Mapping[str, str]) -> "Contents":
    """The inverse of `to_json`."""
    return cls(
      base64.b64decode(fields["ops"]),
      [base64.b64decode(text) for text in fields["kernels"].split()],
    )
