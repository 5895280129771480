"""Stands among the runfiles."""
