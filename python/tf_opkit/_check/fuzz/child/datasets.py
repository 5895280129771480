"""Iterates a variant that is a dataset. Most of such an op's code runs only then."""

import re

import tensorflow as tf

from tf_opkit._check.fuzz.child import native

_MAX_ELEMENTS = 20
_MAX_GUESSES = 40


def _iterator(dataset: tf.Tensor, types: list[tf.DType]) -> tf.Tensor:
  shapes = [tf.TensorShape(None)] * len(types)
  iterator = tf.raw_ops.AnonymousIteratorV3(
    output_types=types, output_shapes=shapes
  )
  tf.raw_ops.MakeIterator(dataset=dataset, iterator=iterator)
  return iterator


def _corrected(types: list[tf.DType], message: str) -> bool:
  """Corrects the guessed types from an error, the only place that reveals them."""
  if found := re.search(r"expected \d+ types but got (\d+)", message):
    types[:] = [tf.int64] * int(found[1])
  elif found := re.search(
    r"component (\d+): expected \w+ but got (\w+)", message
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
    for guesses in reversed(range(_MAX_GUESSES)):
      try:
        iterator = _iterator(variant, types)
        break
      except tf.errors.InvalidArgumentError as error:
        if not (guesses and _corrected(types, error.message)):
          raise
    try:
      for _ in range(_MAX_ELEMENTS):
        tf.raw_ops.IteratorGetNext(
          iterator=iterator,
          output_types=types,
          output_shapes=[tf.TensorShape(None)] * len(types),
        )
    except tf.errors.OutOfRangeError:
      pass
    del iterator  # A crash in its destructor is the iterator's too.
