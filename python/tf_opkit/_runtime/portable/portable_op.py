"""What a portable library says of one of its ops."""

import ctypes
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ..opdef import attrs, specs


class Kernel(NamedTuple):
  """A kernel.

  Attributes:
    device: "CPU" or "GPU".
    types: The type that some attrs must be.
    address: Of its function, in this process, or 0.
    parameters: For each, the role and name of its spec, or two empty strings.
  """

  device: str
  types: Mapping[str, str]
  address: int = 0
  parameters: Sequence[tuple[str, str]] = ()


class Entry(Protocol):
  """How a host reaches an op's code: table.py's way, or format2.py's.

  Attributes:
    obstacle: Why only TensorFlow and XLA's CPU can run the op, or "".
    is_named_by_hash: Whether its release's exports name ops as `name_in_old_exports`.
  """

  @property
  def obstacle(self) -> str: ...

  @property
  def is_named_by_hash(self) -> bool: ...

  def infer(self, op: "Op", values: Mapping[str, Any], *rest: Any) -> list[Any]:
    """Does the work of `shapes.infer`."""

  def serve_xla(self, op: "Op", adapter: ctypes.CDLL, name: str) -> None:
    """Has the adapter run the op for `name`, even in what is compiled already."""

  def serve_ffi(
    self, op: "Op", adapter: Callable[[], ctypes.CDLL], name: str
  ) -> tuple[ctypes.CDLL, str, dict[str, Any]]:
    """Returns the library that serves JAX, its name for the op, and its handlers."""

  def pointers(self) -> tuple[Any, Any]:
    """Returns its OpkitTable and its OpkitOp, for an adapter. See `obstacle`."""


@dataclasses.dataclass(eq=False)
class Op:
  """A portable op.

  Attributes:
    code: Its library.
    entry: How a host reaches its code.
    signature: What its specs say.
    doc: The text of its Doc().
    kernels: Its kernels, for every device.
    is_stateful: Whether equal calls may differ.
    is_elementwise: Whether its shape rule is `Elementwise`.
    dynamic: The outputs whose sizes depend on the data.
    constants: The rank of each input that its shape rule reads.
    gradient: The name of its gradient's op, or "".
    no_gradient: The inputs and outputs that every gradient holds constant.
    batched: For each input and output whose leading axes are a batch, the number of
      its other axes. All those of an `Elementwise` op are here, with 0.
    summed: The outputs that are sums over the batch.
  """

  code: ctypes.CDLL
  entry: Entry
  signature: specs.Signature
  doc: str
  kernels: Sequence[Kernel]
  is_stateful: bool
  is_elementwise: bool
  dynamic: Collection[str]
  constants: Mapping[str, int] = dataclasses.field(default_factory=dict)
  gradient: str = ""
  no_gradient: Collection[str] = ()
  batched: Mapping[str, int] = dataclasses.field(default_factory=dict)
  summed: Collection[str] = ()

  def __post_init__(self) -> None:
    if self.is_elementwise and not self.is_stateful:
      args = (*self.signature.inputs, *self.signature.outputs)
      self.batched = {arg.name: 0 for arg in args}

  @property
  def name(self) -> str:
    """Its name in its library."""
    return self.signature.name

  @functools.cached_property
  def op_def(self) -> bytes:
    """Its serialized OpDef, with its docs."""
    return self.signature.serialized(self.doc, self.is_stateful)

  def types_of(self, arg: specs.Arg) -> set[str]:
    """Returns the types that some kernel takes for an input or an output."""
    if arg.type:
      return {arg.type}
    attr = self.signature.attrs[arg.type_attr or arg.type_list_attr]
    bound = {kernel.types.get(attr.name, "") for kernel in self.kernels}
    return set(attr.allowed or attrs.ELEMENT_TYPES) if "" in bound else bound

  def obstacle(self, allows_dynamic: bool = False) -> str:
    """Says why a host that compiles pure functions cannot run it, if so."""
    args = [*self.signature.inputs, *self.signature.outputs]
    if self.is_stateful:
      return "it is stateful"
    if not self.signature.outputs:
      return "it has no output"
    if self.dynamic and not allows_dynamic:
      return "the size of an output depends on the data"
    if any(arg.type == "string" for arg in args):
      return "it has a string tensor"
    return ""

  def check(self, values: Mapping[str, Any]) -> None:
    """Raises ValueError unless it allows those attrs, and has a kernel for them."""
    for name, attr in self.signature.attrs.items():
      attr.check(values[name])
    if not any(
      all(values[attr] == name for attr, name in kernel.types.items())
      for kernel in self.kernels
    ):
      args = [*self.signature.inputs, *self.signature.outputs]
      types = [name for arg in args for name in arg.types(values)]
      raise ValueError(f"it has no kernel for {', '.join(types)}")


def text(raw: bytes | None) -> str:
  """Decodes what a library says, or raises UnicodeError with the way out."""
  try:
    return (raw or b"").decode()
  except UnicodeError:
    raise UnicodeError(
      f"has text that is not UTF-8: {raw!r:.80}. Save its sources as UTF-8."
    ) from None
