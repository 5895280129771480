"""Gives portable ops a kernel for XLA on the CPU.

The kernel is there from the load on, so it does not matter when a function is traced.
It calls tf_ops/portable/xla, which is found or built only when XLA compiles an op.
"""

import ctypes
import dataclasses
import functools
import os
from collections.abc import Mapping

from tf_opkit import _tensorflow
from tf_opkit._binary import elf, portable, registry
from tf_opkit._build import bundled

BRIDGE = "portable/xla"

# On this code, automatic clustering runs the op without XLA.
_UNIMPLEMENTED = 12
_Compile = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


@dataclasses.dataclass(frozen=True)
class _Op:
  name: bytes  # In its library.
  library: ctypes.CDLL
  obstacle: str


_ops: dict[str, _Op] = {}  # By TensorFlow's name.
_kept: list[object] = []  # What native code points to.


@functools.cache
def _bridge() -> ctypes.CDLL:
  with bundled.library(BRIDGE) as file:
    return ctypes.CDLL(str(file))


def _hand_over(name: str) -> None:
  op = _ops[name]
  _bridge().opkit_xla_serve(name.encode(), op.name, op.library.opkit_call_1)


def _compile(name: str, _: int, address: int) -> None:
  context = ctypes.c_void_p(address)
  try:
    if not (cause := _ops[name].obstacle):
      _hand_over(name)
      _bridge().opkit_xla_compile(context)
      return
    cause += ". Call it outside jit_compile=True."
  except BaseException as error:  # Nothing may be raised into TensorFlow.
    cause = (
      "it needs a part of tf-opkit that is made for each TensorFlow. That has no "
      f"binary for this one, and could not be built: {error or repr(error)}"
    )
  message = f"XLA cannot run {name}, as {cause}".encode(errors="replace")
  status = registry.c_api().TF_NewStatus()
  registry.c_api().TF_SetStatus(status, _UNIMPLEMENTED, message)
  registry.c_api().TF_OpKernelContext_Failure(context, status)
  registry.c_api().TF_DeleteStatus(status)


def _register(name: str) -> None:
  _kept.append(callback := _Compile(functools.partial(_compile, name)))
  api = registry.c_api()
  kernel = api.TF_NewKernelBuilder(
    name.encode(), b"XLA_CPU_JIT", None, callback, None
  )
  api.TF_RegisterKernelBuilder(
    name.encode(), kernel, status := api.TF_NewStatus()
  )
  api.TF_DeleteStatus(status)


def serve(
  file: elf.Elf, path: str, renamed: Mapping[str, str] | None = None
) -> None:
  """Has XLA, and what it has compiled already, run a loaded library's portable ops.

  Args:
    file: The library.
    path: What it was loaded by.
    renamed: TensorFlow's name for each op, if not its own.
  """
  if not file.has_portable_ops:
    return
  library = ctypes.CDLL(path, os.RTLD_NOLOAD)
  for op, fields in portable.describe(library).items():
    name = (renamed or {}).get(op, op)
    if not _tensorflow.op_exists(name):
      continue
    if not _tensorflow.has_xla_kernel(name):
      _register(name)
    _ops[name] = _Op(op.encode(), library, "".join(fields.get("obstacle", [])))
    _kept.append(_ops[name])
    if _bridge.cache_info().currsize:
      _hand_over(name)


def cannot_run(name: str) -> bool:
  """Whether an op is a portable one whose kernel only says why XLA cannot run it."""
  return name in _ops and bool(_ops[name].obstacle)
