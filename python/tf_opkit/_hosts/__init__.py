"""One adapter for each place where ops run: TensorFlow, its XLA, and JAX."""
