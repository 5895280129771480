"""Finds the loops that make an op slow, and says why they are."""
