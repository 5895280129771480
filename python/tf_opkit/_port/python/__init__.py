"""Ports the Python that loads, registers, imports or tests an op."""
