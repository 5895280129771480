"""Carries out a plan without Bazel.

`builder` looks for a library in the `cache`, and else has `build` take its `steps`.
"""
