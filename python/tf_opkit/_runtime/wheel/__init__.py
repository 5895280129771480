"""Finds and loads the binaries of the wheel that has a copy of this folder."""
