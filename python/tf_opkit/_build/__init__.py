"""Carries out a plan without Bazel.

`builder` looks a library up in the `cache`. On a miss, `build` runs the `steps`.
"""
