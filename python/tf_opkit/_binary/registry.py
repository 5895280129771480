"""Loads libraries into a bare TensorFlow runtime, and sees what they register.

This ruins the process for any other use of TensorFlow, so only the probe's child
process makes a `Registry`.
"""

import collections
import ctypes
import functools
import os

from tf_opkit._binary import dynamic_linker
from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._runtime.opdef import wire
from tf_opkit._toolchain import target

# The start of the name of what REGISTER_XLA_OP calls, as a library spells it.
XLA_REGISTRAR = b"\0_ZN10tensorflow14XlaOpRegistrarC1E"
_FORGET_OPS = "_ZN10tensorflow10OpRegistry26ClearDeferredRegistrationsEv"
_MAKE_XLA_KERNELS = (
  "_ZN10tensorflow13XlaOpRegistry26RegisterCompilationKernelsEv"
)


def without_xla_registrar(library: bytes) -> bytes:
  """Returns a library's bytes, with XLA's registrar replaced by a harmless function."""
  return library.replace(
    XLA_REGISTRAR, b"\0getpid".ljust(len(XLA_REGISTRAR), b"\0")
  )


@functools.cache
def c_api() -> ctypes.CDLL:
  """Returns the C API of the TensorFlow that this process has loaded."""
  api = ctypes.CDLL(target.TENSORFLOW_CC, os.RTLD_NOLOAD)
  api.TF_NewStatus.restype = api.TF_NewKernelBuilder.restype = Pointer
  return api


def make_xla_kernels() -> None:
  """Turns this process's XLA registrations into kernels, as its first op would."""
  c_api()[_MAKE_XLA_KERNELS]()


class _Buffer(ctypes.Structure):
  _fields_ = (
    ("data", ctypes.c_void_p),
    ("length", ctypes.c_size_t),
    ("deallocator", ctypes.c_void_p),
  )


class Pointer(ctypes.c_void_p):
  """As a result's type, a subclass stays a pointer, and does not become an int."""


class Registry:
  """TensorFlow's registries, through its C API where that reaches."""

  def __init__(self, tensorflow: target.Target) -> None:
    self._framework, self._api = (
      dynamic_linker.load_lazily(os.path.join(tensorflow.root, name))
      for name in (target.FRAMEWORK, target.TENSORFLOW_CC)
    )
    self._api.TF_Message.restype = ctypes.c_char_p
    self._api.TF_GetOpList.restype = _Buffer
    self._api.TF_GetAllRegisteredKernels.restype = ctypes.POINTER(_Buffer)
    self._status = self._call("TF_NewStatus")
    self._kernels: collections.Counter[bytes] | None = None

  def _call(self, name: str, *arguments: object) -> Pointer:
    function = self._api[name]
    function.restype = Pointer
    result: Pointer = function(*arguments)
    return result

  def _checked(self, name: str, *arguments: object) -> Pointer:
    result = self._call(name, *arguments, self._status)
    if self._api.TF_GetCode(self._status):
      raise OpLibraryError(os.fsdecode(self._api.TF_Message(self._status)))
    return result

  def forget_ops(self) -> None:
    """Frees every op name, as TF_GetOpList omits an op whose name is taken.

    TensorFlow's own ops are queued until they are needed, so this must come first.
    """
    self._framework[_FORGET_OPS](self._call(dynamic_linker.OP_REGISTRY))
    self._all_kernels()  # Now, as the parent may still be compiling.

  def process_ops(self) -> None:
    """Registers TensorFlow's own ops, as importing it does."""
    self._call("TF_GetAllOpList")

  def load(self, path: str) -> contents.Contents:
    """Loads a library, and returns the ops that it registered."""
    self._kernels = None
    ops = self._api.TF_GetOpList(
      self._checked("TF_LoadLibrary", os.fsencode(path))
    )
    return contents.Contents(ctypes.string_at(ops.data, ops.length), [])

  def load_and_list(self, path: str) -> contents.Contents:
    """Loads a library, and returns the ops and kernels that it registered."""
    before = self._all_kernels()
    op_list = self.load(path).op_list
    added = self._all_kernels() - before
    return contents.Contents(op_list, sorted(added.elements()))

  def _all_kernels(self) -> collections.Counter[bytes]:
    if self._kernels is None:
      found = self._api.TF_GetAllRegisteredKernels(self._status).contents
      kernel_list = wire.Message(ctypes.string_at(found.data, found.length))
      self._kernels = collections.Counter(kernel_list.blobs(1))
    return self._kernels

  def run_an_op(self) -> None:
    """Runs a graph, for which TensorFlow first acts on its other registries."""
    self._kernels = None
    graph = self._call("TF_NewGraph")
    description = self._call("TF_NewOperation", graph, b"NoOp", b"nothing")
    op = self._checked("TF_FinishOperation", description)
    options = self._call("TF_NewSessionOptions")
    session = self._checked("TF_NewSession", graph, options)
    none = (None, None, 0)
    self._checked(
      "TF_SessionRun", session, None, *none, *none, ctypes.byref(op), 1, None
    )
    make_xla_kernels()
