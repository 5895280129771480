"""Reads libraries, wheels and models, for `opkit inspect` and `opkit diff`."""
