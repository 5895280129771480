"""Turns the PTX that nvcc generates into programs for the simulated GPU.

`parser` reads the text into the types of `syntax`. `translator` numbers every name,
orders the blocks by `flow`, adds the `resources` that ptxas reports, and writes what
_simulator/runtime/program.cc reads. Bazel's actions run this, so it imports only the
standard library.
"""
