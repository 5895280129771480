"""The partial shapes that a graph may have, and the check of a shape function."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

KNOWN = "known shapes"
# Each gives what a graph knows of an input's shape.
PARTIAL: dict[str, Callable[[Sequence[int]], Any]] = {
  KNOWN: tuple,
  "unknown sizes": lambda shape: (None,) * len(shape),
  "unknown ranks": lambda shape: None,
}


def specs(tensors: Iterable[tf.Tensor], partial: str) -> list[tf.TensorSpec]:
  """Returns an input signature. `partial` is a key of PARTIAL."""
  return [tf.TensorSpec(PARTIAL[partial](x.shape), x.dtype) for x in tensors]


def mismatch(inferred: Sequence[tf.TensorShape], outputs: Sequence[Any]) -> str:
  """Describes the first output whose inferred shape is wrong, or returns ""."""
  for index, (shape, output) in enumerate(zip(inferred, outputs, strict=True)):
    if not shape.is_compatible_with(output.shape):
      return (
        f"the shape function says that output {index} has shape {shape}, but the "
        f"kernel gives {output.shape}."
      )
  return ""
