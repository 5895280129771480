"""Gradients for planted.cc. The last alone is right."""

import tensorflow as tf

tf.RegisterGradient("ShortGradient")(lambda op, gradient: [gradient])
tf.RegisterGradient("WrongSlope")(lambda op, gradient: gradient * op.inputs[0])
tf.RegisterGradient("GradientNeedsSizes")(
  lambda op, gradient: tf.fill(op.inputs[0].shape, gradient)
)
tf.RegisterGradient("SoundKinksAndSteps")(
  lambda op, gradient: gradient * tf.cast(op.inputs[0] > 0, tf.float32)
)
