"""Carries out a plan without Bazel, and keeps the results in a cache.

`builder` runs the plan's commands under `tracing`, which tells every file that
they looked for. `facts` turns those into what must still hold for a result to be
reused, and `cache` stores the results.
"""
