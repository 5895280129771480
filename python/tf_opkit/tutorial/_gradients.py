"""Registers the gradients of the tutorial's ops."""

import tensorflow as tf

from tf_opkit.tutorial._add1 import add1_grad


# Higher orders and forward mode need a gradient for the gradient op too.
@tf.RegisterGradient("Add1")
@tf.RegisterGradient("Add1Grad")
def _add1_gradient(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
  return add1_grad(gradient)


@tf.RegisterGradient("CustomAdd")
def _custom_add_gradient(
  op: tf.Operation, gradient: tf.Tensor
) -> list[tf.Tensor]:
  return [gradient, gradient]
