"""Tells `tf.vectorized_map` how to run ZeroOut on a whole batch."""

import tensorflow as tf

from tf_opkit import _tensorflow


def _zero_out_batch(x: tf.Tensor) -> tf.Tensor:
  shape = tf.shape(x, tf.int64)[1:]
  is_first = tf.reshape(tf.equal(tf.range(tf.reduce_prod(shape)), 0), shape)
  return tf.where(is_first, x, tf.zeros([], x.dtype))


for _op in ("ZeroOut", "ZeroOut2", "ZeroOut3"):
  _tensorflow.register_vectorized(f"ZeroOutV2>{_op}", _zero_out_batch)
