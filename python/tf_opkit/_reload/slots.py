"""The kernels of a build that can be replaced, through _reload/reloadable.cc."""

import ctypes
import dataclasses
import os
import struct
from collections.abc import Collection, Mapping

from tf_opkit._binary import diagnose, dynamic_linker, elf, registry
from tf_opkit._load import copies
from tf_opkit._opdef import contents
from tf_opkit._toolchain import target

_MARKER = b"OPKIT ORDERS 1\n\0"
_MAX_LIVE_OBJECTS = 1000


@dataclasses.dataclass(frozen=True)
class Slot:
  """A kernel's factory, which can be redirected to a later build's.

  Attributes:
    kernel_def: The serialized KernelDef, as the sources give it.
  """

  kernel_def: bytes
  _library: ctypes.CDLL
  _address: ctypes.c_void_p

  @property
  def kernel(self) -> contents.Kernel:
    """`kernel_def`, parsed."""
    return contents.Kernel.parse(self.kernel_def)

  def register(self, kernel_def: bytes) -> None:
    """Gives TensorFlow a slot of a build that `Build.load_later` loaded."""
    size = ctypes.c_size_t(len(kernel_def))
    self._library.opkit_register(self._address, kernel_def, size)

  def redirect(self, to: "Slot") -> None:
    """Makes this slot, and the kernels that it has made, run another slot's code."""
    self._library.opkit_redirect(self._address, to._address)

  def retire(self, message: str) -> None:
    """Makes this slot, and the kernels that it has made, fail with a message."""
    self._library.opkit_retire(self._address, message.encode())


class Build:
  """A library that is loaded.

  Attributes:
    path: The path that was given to `dlopen`.
    slots: Its kernels.
    has_xla: Whether it registers XLA kernels.
    is_portable: Whether its slots are those of opkit/private/reloadable.h.
  """

  def __init__(self, path: str, library: elf.Elf) -> None:
    self.path, self.slots = path, list[Slot]()
    self.has_xla = registry.XLA_REGISTRAR in library.section(".dynstr")
    self.is_portable = library.is_portable
    self._library = ctypes.CDLL(path, os.RTLD_NOLOAD)
    next_slot = self._library.opkit_next_slot
    next_slot.restype = ctypes.c_void_p
    slot, data, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
    while found := next_slot(slot, ctypes.byref(data), ctypes.byref(size)):
      slot = ctypes.c_void_p(found)
      kernel_def = ctypes.string_at(data, size.value)
      self.slots.append(Slot(kernel_def, self._library, slot))

  @classmethod
  def load_later(
    cls,
    library: elf.Elf,
    data: bytes,
    names: Mapping[str, str],
    redefined: Collection[str],
  ) -> "Build":
    """Loads a later build. Its ops replace any of the same names.

    None of its kernels is registered until `Slot.register`.

    Args:
      library: The file, which is left as it is.
      data: Its bytes.
      names: For each of its ops, the name that TensorFlow shall know it by.
      redefined: The ops whose OpDef must change. Other threads may be reading it.
    """
    words = [
      word.encode()
      for op, name in names.items()
      for word in (op, name, "redefine" if op in redefined else "")
    ]
    table = (ctypes.c_char_p * (len(words) + 1))(*words)
    at = data.index(_MARKER) + len(_MARKER)
    config = struct.pack("qP", os.getpid(), ctypes.addressof(table))
    data = data[:at] + config + data[at + len(config) :]
    return cls(copies.load(library.path, data), library)

  def objects(self) -> list[str]:
    """Names the library's own types of which a resource or a variant exists now."""
    if self.is_portable:
      return []
    types = (ctypes.c_char_p * _MAX_LIVE_OBJECTS)()
    count = self._library.opkit_alive(types, ctypes.c_size_t(_MAX_LIVE_OBJECTS))
    return sorted(
      diagnose.demangle(f"_ZTI{name}").removeprefix("typeinfo for ")
      for name in {os.fsdecode(x or b"").lstrip("*") for x in types[:count]}
      if not dynamic_linker.address_of(f"_ZTI{name}", target.TENSORFLOW_CC)
    )

  def drop_kernels(self) -> None:
    """Destroys its kernels, with what they own. Each is made again when needed."""
    if not self.is_portable:
      self._library.opkit_drop_kernels()


def is_reloadable(library: elf.Elf) -> bool:
  """Whether a library exports the functions that this module calls."""
  return b"\0opkit_next_slot\0" in library.section(".dynstr")
