"""Tests what `.Batched()` and `Elementwise` promise, by running a batch in parts."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_opkit._check.core import comparison, tolerances
from tf_opkit._check.core.comparison import Array
from tf_opkit._runtime.portable.portable_op import Op

_Items = Sequence[int | None]  # See batches.item_ranks.
_Run = Callable[[Sequence[Array]], Sequence[Array]]


def _flat(arrays: Sequence[Array], items: _Items) -> list[Array]:
  """Merges the batch axes into one."""
  return [
    x
    if item is None
    else x.reshape(
      math.prod(x.shape[: x.ndim - item]), *x.shape[x.ndim - item :]
    )
    for x, item in zip(arrays, items, strict=True)
  ]


def _joined(parts: Sequence[Array], item: int | None, whole: Array) -> Array:
  """Returns what an output should be, given those of the batch's parts."""
  if item is not None:
    return np.concatenate(parts)
  if not comparison.is_inexact(whole):
    return np.asarray(np.sum(parts, 0, whole.dtype))
  wide = np.complex128 if np.iscomplexobj(whole) else np.float64
  total = np.sum(np.array(parts, wide), 0).astype(whole.dtype)
  # Whether a sum overflows depends on its order.
  return np.where(np.isfinite(total) & np.isfinite(whole), total, whole)


def _difference(
  run: _Run, inputs: Sequence[Array], given: _Items, made: _Items
) -> str:
  first = next(i for i, item in enumerate(given) if item is not None)
  flat = _flat(inputs, given)
  size, ones = len(flat[first]), (0,) * (inputs[first].ndim - flat[first].ndim)
  try:
    whole = _flat(run(inputs), made)
  except (tf.errors.OpError, ValueError):
    return ""
  parts = []
  for a, b in itertools.pairwise(sorted({0, 1, size // 2, size - 1, size})):
    # It keeps its rank, as a device's part of a sharded batch does.
    part = [
      x if item is None else np.expand_dims(x[a:b], tuple(range(len(ones))))
      for x, item in zip(flat, given, strict=True)
    ]
    try:
      parts.append(_flat(run(part), made))
    except (tf.errors.OpError, ValueError) as error:
      cause = str(getattr(error, "message", error)).strip()[-200:]
      return f"It takes {size} items, but refuses {b - a} of them: {cause}"
  for index, (y, item) in enumerate(zip(whole, made, strict=True)):
    each = [part[index] for part in parts]
    if any(
      x.shape[item is not None :] != y.shape[item is not None :] for x in each
    ):
      return f"The shape of output {index} depends on the size of the batch."
  with np.errstate(all="ignore"):
    wanted = list(map(_joined, zip(*parts, strict=True), made, whole))
    # A sum may be what is left after large terms cancel.
    terms = [
      np.abs(x[np.isfinite(x)]).max(initial=0.1)
      for part in parts
      for x, item in zip(part, made, strict=True)
      if item is None and comparison.is_inexact(x)
    ]
  tolerance = tolerances.across_devices(inputs, float(max(terms, default=0)))
  where = f"when its {size} items run in {len(parts)} parts"
  return comparison.difference(whole, wanted, tolerance, where)


def false_claim(
  op: Op, run: _Run, inputs: Sequence[Array], given: _Items, made: _Items
) -> str:
  """Says how a call breaks an op's promise about its batch, or returns "".

  Args:
    op: The op.
    run: Calls it on other inputs.
    inputs: Its input tensors, which it accepts.
    given: Their `item_ranks`.
    made: Those of its outputs.
  """
  flat = list(zip(_flat(inputs, given), given, strict=True))
  size = next((len(x) for x, item in flat if item is not None), 0)
  if size == 1:  # It takes a second item to show a mix-up.
    inputs = [
      x
      if item is None
      else np.concatenate(
        [x, (x / 2).astype(x.dtype) if comparison.is_inexact(x) else x]
      )
      for x, item in flat
    ]
  if not (size and (text := _difference(run, inputs, given, made))):
    return ""
  if op.is_elementwise:
    return (
      f"It is declared Elementwise, but its elements are not independent. {text} "
      "Use .Shape(opkit::SameAsInput), with .Batched() if its rows are independent."
    )
  return (
    f"It is declared Batched(), but its items are not independent. {text} Each item's "
    "result must depend on that item alone, and a SummedOverBatch() output must be a sum."
  )
