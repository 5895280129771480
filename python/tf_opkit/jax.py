"""Portable ops in JAX, on the CPU. This module imports no TensorFlow."""

from tf_opkit._portable.jax_library import load_library

__all__ = ["load_library"]
