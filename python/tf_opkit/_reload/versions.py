"""The ops and kernels that TensorFlow has from sources, and whose build runs each."""

import dataclasses
import itertools
import types
from collections.abc import Sequence
from typing import Any

from tensorflow.core.framework import kernel_def_pb2

from tf_opkit._load import registry
from tf_opkit._opdef import contents
from tf_opkit._reload.slots import Build, Slot


@dataclasses.dataclass(eq=False)
class Loaded:
  """A build, and what it was made from.

  Attributes:
    origin: The build's options, or its string's name. A build supersedes any earlier
      one with an equal origin.
    source_keys: The paths of its sources, and the like. A build may replace another's
      ops only if the two have a key in common.
    digest: The digest of the library's file.
    load_time: When it was loaded, in the process that built it.
    build: Its code.
    module: Its ops' functions.
  """

  origin: object
  source_keys: frozenset[str]
  digest: bytes
  load_time: int
  build: Build
  module: types.ModuleType


@dataclasses.dataclass(eq=False)
class Version:
  """An op with one signature, or a library's kernels for an op that is not its own.

  Attributes:
    op: Its name in the sources.
    name: Its name in TensorFlow.
    signature: See `signature`. It is None for an op that is not the library's.
    owner: The build whose kernels are made now.
    op_def: The OpDef that TensorFlow has, without its docs.
    slots: For each KernelDef, the slot that TensorFlow holds, and then the slot of each
      later build.
    is_retired: Whether it only fails, as the last build of its sources lacks it.
  """

  op: str
  name: str
  signature: Any
  owner: Loaded | None = None
  op_def: Any = None
  slots: dict[bytes, list[Slot]] = dataclasses.field(default_factory=dict)
  is_retired: bool = False

  @property
  def kernels(self) -> list[contents.Kernel]:
    """The kernels that its owner registers."""
    return list(map(contents.Kernel.parse, self.slots))

  def start(self, owner: Loaded, slots: Sequence[Slot]) -> None:
    """Records the slots of a build that registered them itself."""
    self.owner, self.is_retired = owner, False
    self.slots = {slot.kernel_def: [slot] for slot in slots}
    # An op's last version is the one that its sources now declare.
    known[:] = [*(other for other in known if other is not self), self]

  def retire(self, message: str) -> None:
    """Makes its kernels fail, until a build takes over."""
    self.is_retired = True
    for slot in itertools.chain(*self.slots.values()):
      slot.retire(message)

  def take_over(self, owner: Loaded, slots: Sequence[Slot]) -> None:
    """Makes TensorFlow run a later build's kernels from now on."""
    held = self.slots
    self.start(owner, slots)
    if held.keys() == self.slots.keys():
      # Every eager call reads all of an op's registrations, so we add none.
      for slot in slots:
        for earlier in held[slot.kernel_def]:
          earlier.redirect(slot)
        self.slots[slot.kernel_def][:0] = held[slot.kernel_def]
      return
    # Priority also ranks devices, so all the kernels rise together.
    rivals = map(contents.Kernel.parse, registry.kernel_defs(self.name))
    rise = max((rival.priority + 1 for rival in rivals), default=0)
    rise -= min((slot.kernel.priority for slot in slots), default=0)
    for slot in slots:
      kernel = kernel_def_pb2.KernelDef.FromString(slot.kernel_def)
      kernel.op = self.name
      # Otherwise the rivals belong to other libraries, and keep their rank.
      if held or self.signature is not None:
        kernel.priority += max(rise, 0)
      slot.register(kernel.SerializeToString())
    for slot in itertools.chain(*held.values()):
      slot.retire(
        f"The present build of {self.op} has no {slot.kernel.device} kernel for "
        "these types and attrs, though an earlier one had. Register it again."
      )


known: list[Version] = []
functions: dict[str, Any] = {}  # By op. A reload changes each in place.


def without_docs(op_def: Any) -> Any:
  """Returns a copy of an OpDef."""
  bare = type(op_def).FromString(op_def.SerializeToString())
  bare.ClearField("summary")
  bare.ClearField("description")
  for part in (*bare.input_arg, *bare.output_arg, *bare.attr):
    part.ClearField("description")
  return bare


def signature(op_def: Any) -> Any:
  """Returns the parts of an OpDef that cannot change under one name."""
  bare = without_docs(op_def)
  for attr in bare.attr:
    attr.ClearField("allowed_values")
  return bare


def of(op: str) -> list[Version]:
  """Returns the versions of an op that sources declared, with the present one last."""
  return [x for x in known if x.op == op and x.signature is not None]


def present_name(op: str) -> str:
  """Returns TensorFlow's name for what the sources now call `op`."""
  return of(op)[-1].name if of(op) else op


def free_name(op: str) -> str:
  """Returns a name for another version of an op."""
  names = (f"{op}_v{number}" for number in itertools.count(2))
  return next(name for name in names if not registry.op_exists(name))


def unsavable() -> set[str]:
  """Returns the op names that would be unknown, or another op's, in a new process."""
  return {
    x.name
    for x in known
    if x.signature is not None and (x.name != x.op or x is not of(x.op)[-1])
  }
