"""What an author would write for each subject: a gradient, a reference and samples."""

from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

Array = npt.NDArray[Any]

_random = np.random.default_rng(0)


def _normal(*shape: int) -> Array:
  return _random.normal(size=shape).astype(np.float32)


def dense_gradient(op: tf.Operation, dy: tf.Tensor) -> Any:
  x, w, _ = op.inputs
  return (
    tf.matmul(dy, w, transpose_b=True),
    tf.matmul(x, dy, transpose_a=True),
    tf.reduce_sum(dy, 0),
  )


def take_rows_gradient(op: tf.Operation, dy: tf.Tensor) -> Any:
  table, ids = op.inputs
  return tf.math.unsorted_segment_sum(dy, ids, tf.shape(table)[0]), None


def correlate_gradient(op: tf.Operation, dy: tf.Tensor) -> Any:
  x, w = op.inputs
  call = library.correlate_grad  # type: ignore[name-defined]  # noqa: F821
  return call(x, w, dy, op.get_attr("stride"))


def row_softmax_gradient(op: tf.Operation, dy: tf.Tensor) -> Any:
  (y,) = op.outputs
  mean = tf.reduce_sum(tf.convert_to_tensor(dy) * y, 1, keepdims=True)
  return (tf.convert_to_tensor(dy) - mean) * y


def huber_gradient(op: tf.Operation, dy: tf.Tensor) -> Any:
  x, z = op.inputs
  slope = tf.clip_by_value(x - z, -1, 1) * dy
  return slope, 0 - slope


def row_sums_gradient(op: tf.Operation, dy: tf.Tensor) -> Any:
  (x,) = op.inputs
  return tf.broadcast_to(tf.expand_dims(dy, 1), tf.shape(x))


def flip_gradient(_: tf.Operation, dy: tf.Tensor) -> Any:
  return tf.transpose(dy)


def dense(x: Array, w: Array, b: Array) -> Any:
  return x @ w + b


def take_rows(table: Array, ids: Array) -> Any:
  return table[ids]


def split_means(x: Array, splits: Array) -> Any:
  return [part.mean() if part.size else 0 for part in np.split(x, splits)[1:-1]]


def correlate(x: Array, w: Array, stride: int) -> Any:
  return np.correlate(x, w)[::stride]


def row_softmax(x: Array) -> Any:
  powers = np.exp(x.astype(float))
  return powers / powers.sum(1, keepdims=True)


def huber(x: Array, z: Array) -> Any:
  return np.where(abs(x - z) > 1, abs(x - z) - 0.5, (x - z) ** 2 / 2)


def row_sums(x: Array) -> Any:
  return x.sum(1)


def flip(x: Array) -> Any:
  return x.T


def tally(ids: Array, bins: int) -> Any:
  return [np.sum(ids == i) for i in range(bins)]


# One ordinary call of each, with no thought for edges.
SAMPLES = {
  "dense": (_normal(3, 4), _normal(4, 5), _normal(5)),
  "take_rows": (_normal(5, 3), np.array([3, 1, 3, 2], np.int32)),
  "split_means": (_normal(7), np.array([0, 2, 5, 7], np.int64)),
  "correlate": (_normal(9), _normal(3), 2),
  "row_softmax": (_normal(3, 4),),
  "huber": (_normal(10), _normal(10)),
  "row_sums": (_normal(3, 5),),
  "flip": (_normal(3, 5),),
  "tally": (np.array([1, 3, 1, 2], np.int64), 5),
}
