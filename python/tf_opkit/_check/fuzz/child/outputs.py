"""Checks that an op's outputs are fit for the ops that come after it."""

import contextlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_opkit._check.core import comparison
from tf_opkit._check.fuzz.child import devices, invoke, native
from tf_opkit._check.fuzz.child.outcomes import Defect, DefectError, Outcome
from tf_opkit._check.fuzz.inputs import calls

_ALIGNMENT = 64  # EIGEN_MAX_ALIGN_BYTES, which Tensor::flat() needs.


def _is_plain(tensor: tf.Tensor) -> bool:
  return tensor.dtype not in (*calls.HANDLE_TYPES, tf.string)


def address(tensor: tf.Tensor) -> int:
  """Returns where a tensor's elements are, or 0 if that is unknown."""
  if devices.is_gpu() or not _is_plain(tensor) or 0 in tensor.shape:
    return 0
  with contextlib.suppress(BufferError, TypeError, ValueError):
    return int(np.asarray(memoryview(tensor)).ctypes.data)
  return 0


def check_usable(tensors: Sequence[tf.Tensor]) -> None:
  """Raises if the next op would end the process."""
  for index, tensor in enumerate(tensors):
    if offset := address(tensor) % _ALIGNMENT:
      raise DefectError(
        "bad-output",
        f"Output {index} is not aligned: it starts {offset} bytes past a multiple of "
        f"{_ALIGNMENT}, and most ops end the process on such an input. Copy a Slice() "
        "or SubSlice() unless it IsAligned().",
      )


def check_bools(values: Sequence[calls.Array]) -> None:
  """Raises if the next op might take an element for both true and false."""
  for index, value in enumerate(values):
    if value.dtype == bool and (top := value.view(np.uint8).max(initial=0)) > 1:
      raise DefectError(
        "bad-output",
        f"Output {index} has a bool whose byte is {top}, and not 0 or 1.",
      )


def check_not_overwritten(
  op: str, first: calls.Arguments, second: calls.Arguments
) -> Outcome:
  """Makes two accepted calls, where the second must not change the first's result."""
  with contextlib.suppress(*invoke.REFUSALS):
    held = list(
      filter(_is_plain, invoke.outputs(op, first, invoke.fresh_tensor))
    )
    before = comparison.digest(map(comparison.as_array, held))
    invoke.outputs(op, second, invoke.fresh_tensor)
    if before != comparison.digest(map(comparison.as_array, held)):
      message = (
        "A later call changes an output that its caller still holds. Allocate a new "
        "one for each call."
      )
      return Outcome(defect=Defect("bad-output", message))
  return Outcome()


def first_write(
  op: str, arguments: calls.Arguments, index: int, size: int
) -> tuple[int, ...]:
  """Returns the stack that first writes to an output, or else that allocates it."""
  kept = []

  def make() -> int:
    kept.append(invoke.outputs(op, arguments, invoke.fresh_tensor)[index])
    return address(kept[0])

  return () if devices.is_gpu() else native.first_write(size, make)
