"""One build of a library in this process, through _build/reloadable.cc."""

import ctypes
import dataclasses
import functools
import os
import struct
from collections.abc import Mapping

from tf_opkit._library import contents, diagnose, dynamic_linker, elf, registry
from tf_opkit._runtime import copies
from tf_opkit._toolchain import target

_MARKER = b"OPKIT ORDERS 1\n\0"
_NOT_FOUND = 5
_MOST_ALIVE = 1000


@dataclasses.dataclass(frozen=True)
class Slot:
  """A kernel, which TensorFlow may hold in place of a later build's.

  Attributes:
    kernel_def: As the sources give it.
  """

  kernel_def: bytes
  _library: ctypes.CDLL
  _address: ctypes.c_void_p

  @property
  def kernel(self) -> contents.Kernel:
    """What `kernel_def` says."""
    return contents.Kernel.parse(self.kernel_def)

  def register(self, kernel_def: bytes) -> None:
    """Gives TensorFlow a slot of a build that `Build.load_later` loaded."""
    size = ctypes.c_size_t(len(kernel_def))
    self._library.opkit_register(self._address, kernel_def, size)

  def redirect(self, to: "Slot") -> None:
    """Has it make the kernels of another."""
    self._library.opkit_redirect(self._address, to._address)

  def retire(self, message: str) -> None:
    """Has it fail."""
    fail = registry.c_api().TF_OpKernelConstruction_Failure
    self._library.opkit_retire(self._address, fail, _status(message))

  def was_used(self) -> bool:
    """Whether one of its own kernels was ever made."""
    return bool(self._library.opkit_was_used(self._address) & 1)

  def alive(self) -> int:
    """Counts its own kernels that exist now."""
    return len(_alive(self._library, self._address))


@functools.cache
def _status(message: str) -> ctypes.c_void_p:
  status: ctypes.c_void_p = registry.c_api().TF_NewStatus()
  registry.c_api().TF_SetStatus(status, _NOT_FOUND, message.encode())
  return status


def _alive(library: ctypes.CDLL, slot: ctypes.c_void_p | None) -> list[str]:
  types = (ctypes.c_char_p * _MOST_ALIVE)()
  count = library.opkit_alive(slot, types, ctypes.c_size_t(_MOST_ALIVE))
  return [os.fsdecode(name or b"") for name in types[:count]]


class Build:
  """A library that is loaded.

  Attributes:
    path: What it was loaded by.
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
    cls, library: elf.Elf, data: bytes, names: Mapping[str, str]
  ) -> "Build":
    """Loads a library's ops, over any that have those names, but no kernel.

    Args:
      library: The file, which is left as it is.
      data: Its bytes.
      names: For each of its ops, the name that TensorFlow shall know it by.
    """
    words = [name.encode() for pair in names.items() for name in pair]
    table = (ctypes.c_char_p * (len(words) + 1))(*words)
    at = data.index(_MARKER) + len(_MARKER)
    orders = struct.pack("qP", os.getpid(), ctypes.addressof(table))
    data = data[:at] + orders + data[at + len(orders) :]
    return cls(copies.load(library.path, data), library)

  def resources(self) -> list[str]:
    """Names the library's own types of which a resource exists now."""
    return sorted(
      diagnose.demangle(f"_ZTI{name}").removeprefix("typeinfo for ")
      for name in {name.lstrip("*") for name in _alive(self._library, None)}
      if not dynamic_linker.address_of(f"_ZTI{name}", target.TENSORFLOW_CC)
    )


def is_reloadable(library: elf.Elf) -> bool:
  """Whether a library has the other side of this module, and lets us reach it."""
  return b"\0opkit_next_slot\0" in library.section(".dynstr")
