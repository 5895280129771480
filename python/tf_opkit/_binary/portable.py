"""Asks a portable library what it holds."""

import ctypes
from collections.abc import Sequence

from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._runtime.opdef import attrs, wire
from tf_opkit._runtime.portable import table
from tf_opkit._runtime.portable.portable_op import Kernel, Op


def ops_of(library: ctypes.CDLL) -> list[Op]:
  """Returns a loaded library's ops.

  Raises:
    OpLibraryError: One is declared wrongly. The text follows the library's name.
  """
  try:
    return list(table.ops_of(library).values())
  except ValueError as error:
    raise OpLibraryError(str(error)) from None


def _kernel_def(op: Op, kernel: Kernel) -> bytes:
  constraints = [
    (3, wire.message([(1, attr), (2, attrs.serialized("type", [name]))]))
    for attr, name in kernel.types.items()
  ]
  on_host = [(4, name) for name in op.constants if kernel.device == "GPU"]
  return wire.message(
    [(1, op.name), (2, kernel.device), *constraints, *on_host]
  )


def contents_of(ops: Sequence[Op]) -> contents.Contents:
  """Returns what ops register with any TensorFlow."""
  return contents.Contents(
    wire.message((1, op.op_def) for op in ops),
    sorted(_kernel_def(op, kernel) for op in ops for kernel in op.kernels),
  )
