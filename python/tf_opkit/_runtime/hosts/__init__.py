"""Portable ops in TensorFlow, JAX, PyTorch and Keras. A file's name says which."""
