"""Builds op libraries without Bazel."""
