"""Runs portable ops in XLA and in JAX."""
