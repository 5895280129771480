"""What `.Batched()` and `Elementwise` mean, for every host."""

import contextlib
import contextvars
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..opdef import specs
from . import abi
from .portable_op import Op

_are_sums_unused = contextvars.ContextVar("are_sums_unused", default=False)


def item_ranks(
  op: Op, args: Iterable[specs.Arg], values: Mapping[str, Any]
) -> tuple[int | None, ...]:
  """For each tensor of `args`, the rank of an item, or None if it has no batch axes."""
  return tuple(op.batched.get(x.name) for x in args for _ in x.types(values))


def can_add_axis(
  items: Sequence[int | None],
  ranks: Iterable[int | None],
  is_mapped: Iterable[bool],
) -> bool:
  """Whether a map over some inputs can become one more batch axis of one call.

  That call's summed outputs would be sums over the map too.

  Args:
    items: The inputs' `item_ranks`.
    ranks: Their ranks without the map's axis, or None where that is unknown.
    is_mapped: Which of them have that axis.
  """

  def fits(item: int | None, rank: int | None, has_axis: bool) -> bool:
    if item is None:
      return not has_axis
    # The map's axis must not pass for one that the caller left out.
    return not item if rank is None else item <= rank < abi.MAX_RANK

  return any(x is not None for x in items) and all(
    map(fits, items, ranks, is_mapped)
  )


def are_sums_unused() -> bool:
  """Whether the caller of the present op will drop its summed outputs."""
  return _are_sums_unused.get()


@contextlib.contextmanager
def dropping_sums() -> Iterator[None]:
  """Surrounds such a call, which a map then need not make once for each item."""
  token = _are_sums_unused.set(True)
  try:
    yield
  finally:
    _are_sums_unused.reset(token)


def text(op: Op) -> str:
  """Spells what `.Batched()` declared, on which a traced map relies, or returns ""."""
  if op.is_elementwise or not op.batched:
    return ""
  args = (*op.signature.inputs, *op.signature.outputs)
  return "Batched" + "".join(f"_{op.batched.get(x.name, 'n')}" for x in args)
