"""OpDefs, and the Python functions that TensorFlow gets for them."""
