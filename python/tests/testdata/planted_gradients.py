"""The gradient of ShortGradient, which has two inputs."""

import tensorflow as tf

tf.RegisterGradient("ShortGradient")(lambda op, gradient: [gradient])
