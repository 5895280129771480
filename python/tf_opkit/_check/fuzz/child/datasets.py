"""Iterates a variant that is a dataset. Most of such an op's code runs only then."""

import re

import tensorflow as tf

from tf_opkit._check.fuzz.child import native

_MOST_ELEMENTS = 20
_MOST_GUESSES = 40


def _iterator(dataset: tf.Tensor, types: list[tf.DType]) -> tf.Tensor:
  shapes = [tf.TensorShape(None)] * len(types)
  iterator = tf.raw_ops.AnonymousIteratorV3(
    output_types=types, output_shapes=shapes
  )
  tf.raw_ops.MakeIterator(dataset=dataset, iterator=iterator)
  return iterator


def _mended(types: list[tf.DType], complaint: str) -> bool:
  """Corrects a guess. A dataset tells its types in no other way."""
  if found := re.search(r"expected \d+ types but got (\d+)", complaint):
    types[:] = [tf.int64] * int(found[1])
  elif found := re.search(
    r"component (\d+): expected \w+ but got (\w+)", complaint
  ):
    types[int(found[1])] = tf.as_dtype(found[2])
  return bool(found)


def iterate(variant: tf.Tensor) -> None:
  """Takes a dataset's first elements. Raises the OpError with which it refuses."""
  try:
    tf.raw_ops.DatasetCardinality(input_dataset=variant)
  except tf.errors.OpError:
    return  # It is another kind of variant.
  types = [tf.int64]
  with native.blaming("dataset's iterator"):
    for guesses in reversed(range(_MOST_GUESSES)):
      try:
        iterator = _iterator(variant, types)
        break
      except tf.errors.InvalidArgumentError as error:
        if not (guesses and _mended(types, error.message)):
          raise
    try:
      for _ in range(_MOST_ELEMENTS):
        tf.raw_ops.IteratorGetNext(
          iterator=iterator,
          output_types=types,
          output_shapes=[tf.TensorShape(None)] * len(types),
        )
    except tf.errors.OutOfRangeError:
      pass
    del iterator  # Its destructor is its own part too.
