"""Tells `tf.vectorized_map` how to run the tutorial's ops on a whole batch."""

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit.tutorial._add1 import add1, add1_grad
from tf_opkit.tutorial._custom_add import custom_add


def _custom_add_batch(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
  def with_rank_4(x: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(x, tf.int64)
    return tf.reshape(x, tf.concat([[shape[0] * shape[1]], shape[2:]], axis=0))

  total = custom_add(with_rank_4(a), with_rank_4(b))
  return tf.reshape(total, tf.shape(a, tf.int64))


_tensorflow.register_vectorized("Add1", add1)
_tensorflow.register_vectorized("Add1Grad", add1_grad)
_tensorflow.register_vectorized("CustomAdd", _custom_add_batch)
