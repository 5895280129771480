"""What a load needs of TensorFlow's private API: its registered ops and kernels."""

import sys

from tensorflow.python.eager import context
from tensorflow.python.framework import kernels, op_def_registry

# Listing all kernels takes about as long as asking for those of this many ops.
_MANY_OPS = 16


def op_exists(op: str) -> bool:
  """Whether this process has an op of that name."""
  return op_def_registry.get(op) is not None


def kernel_defs(*ops: str) -> list[bytes]:
  """Returns the serialized KernelDefs that this process has for those ops."""
  wanted = set(ops)
  lists = (
    [kernels.get_all_registered_kernels()]
    if len(wanted) > _MANY_OPS
    else map(kernels.get_registered_kernels_for_op, wanted)
  )
  return [
    kernel.SerializeToString()
    for found in lists
    for kernel in found.kernel
    if kernel.op in wanted
  ]


def has_run_an_op() -> bool:
  """Whether TensorFlow has turned its XLA registrations into kernels."""
  found = kernels.get_registered_kernels_for_op("Abs").kernel
  return any(kernel.device_type == "XLA_CPU_JIT" for kernel in found)


def has_devices() -> bool:
  """Whether TensorFlow has made its devices, after which none can be added."""
  return bool(context.context_safe() and context.context()._initialized)


def clear_kernel_cache(cause: str) -> None:
  """Has eager ops and functions choose their kernels again, and says so."""
  if has_devices():
    context.context().clear_kernel_cache()
    print(
      f"tf_opkit: {cause}, so TensorFlow makes the kernels of all ops again. Those "
      "with state start afresh, as do seeded random ops.",
      file=sys.stderr,
    )
