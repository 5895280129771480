"""Loads libraries into a bare TensorFlow runtime, and sees what they register.

This ruins the process for any other use of TensorFlow, so only the probe's child
process calls it.
"""

import collections
import ctypes
import os

from tf_opkit._library import contents, wire
from tf_opkit._toolchain import errors, target


class _Buffer(ctypes.Structure):
  _fields_ = (
    ("data", ctypes.c_void_p),
    ("length", ctypes.c_size_t),
    ("deallocator", ctypes.c_void_p),
  )


class Registry:
  """TensorFlow's registries of ops and kernels, through its C API."""

  def __init__(self, tensorflow: target.Target) -> None:
    framework = ctypes.CDLL(os.path.join(tensorflow.root, target.FRAMEWORK))
    api = ctypes.CDLL(os.path.join(tensorflow.root, target.TENSORFLOW_CC))
    api.TF_NewStatus.restype = api.TF_LoadLibrary.restype = ctypes.c_void_p
    api.TF_Message.restype = ctypes.c_char_p
    api.TF_GetOpList.restype = _Buffer
    api.TF_GetAllRegisteredKernels.restype = ctypes.POINTER(_Buffer)
    self._api = api
    self._status = ctypes.c_void_p(api.TF_NewStatus())

    # TF_GetOpList omits an op whose name is taken. TensorFlow's own ops are
    # still queued at this point, so dropping the queue frees every name.
    op_registry = framework._ZN10tensorflow10OpRegistry6GlobalEv
    op_registry.restype = ctypes.c_void_p
    framework._ZN10tensorflow10OpRegistry26ClearDeferredRegistrationsEv(
      ctypes.c_void_p(op_registry())
    )
    self._kernels = self._all_kernels()

  def load(self, path: str) -> contents.Contents:
    """Loads a library, and returns what that registered."""
    handle = self._api.TF_LoadLibrary(os.fsencode(path), self._status)
    if not handle:
      raise errors.OpLibraryError(
        os.fsdecode(self._api.TF_Message(self._status))
      )
    ops = self._api.TF_GetOpList(ctypes.c_void_p(handle))
    before, self._kernels = self._kernels, self._all_kernels()
    return contents.Contents(
      ctypes.string_at(ops.data, ops.length),
      sorted((self._kernels - before).elements()),
    )

  def _all_kernels(self) -> collections.Counter[bytes]:
    kernels = self._api.TF_GetAllRegisteredKernels(self._status).contents
    kernel_list = wire.Message(ctypes.string_at(kernels.data, kernels.length))
    return collections.Counter(kernel_list.blobs(1))
