"""Carries out a plan without Bazel, and keeps the results in a cache.

`builder` looks for a library in the `cache`, and else has `making` take its `steps`.
Those run under `tracing`, which tells every path that a tool asked about. `facts` turns
the paths into what must still hold for a result to be reused.
"""
