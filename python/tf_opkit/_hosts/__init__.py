"""Loads libraries into each place where ops run. The adapters are in `_standalone`."""
