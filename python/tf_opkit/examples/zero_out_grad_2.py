"""Importing this registers the gradients of the ops in zero_out_op_2.

ZeroOut multiplies its input by a mask, so its gradient multiplies by the same
mask: it is ZeroOut again, which gives gradients of every order.
"""

import tensorflow as tf

import tf_opkit
from tf_opkit.examples import zero_out_op_2


@tf_opkit.register_gradient("ZeroOutV2>ZeroOut")
@tf_opkit.register_gradient("ZeroOutV2>ZeroOut2")
@tf_opkit.register_gradient("ZeroOutV2>ZeroOut3")
def _zero_out_gradient(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
  # Of the three, this one has kernels for all types.
  return zero_out_op_2.zero_out3(gradient)
