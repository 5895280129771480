"""Finds two calls of one ParallelFor that share an element. See native/loops.c."""

import contextlib

import tensorflow as tf

from tf_opkit._check.fuzz.child import devices, invoke, native, outputs
from tf_opkit._check.fuzz.child.outcomes import Access, Race
from tf_opkit._check.fuzz.inputs import calls

_MAX_ELEMENTS = 13_000


def _name(address: int, tensors: list[tf.Tensor]) -> str:
  for index, tensor in enumerate(tensors):
    if start := outputs.address(tensor):
      element = (address - start) // tensor.dtype.size
      if 0 <= element < tensor.shape.num_elements():
        return f"element {element} of output {index}"
  return "a temporary or a variable"


def find(op: str, arguments: calls.Arguments) -> Race | None:
  """Repeats the call that was just made, once for each bit of a loop's index."""
  loops = native.loops
  if devices.is_gpu() or any(
    array.size > _MAX_ELEMENTS for array in calls.arrays(arguments)
  ):
    return None

  def run(bit: int) -> list[tf.Tensor]:
    loops.address = 0
    with native.running_loops(bit), contextlib.suppress(*invoke.REFUSALS):
      return invoke.outputs(op, arguments, invoke.fresh_tensor)
    return []

  first = loops.accesses[0]
  loops.is_truncated = first.site = first.frame_count = 0
  for bit in range(max(loops.longest - 1, 0).bit_length()):
    run(bit)
    if loops.address:
      tensors = run(bit)  # Now for the stack of the first access too.
      if not loops.address:
        return None
      return Race(
        _name(loops.address, tensors),
        [Access(x.call, x.writes, x.stack) for x in loops.accesses],
        native.blocks(loops.first_block, loops.last_block),
      )
    if loops.is_truncated:  # The other bits would take long.
      break
  return None
