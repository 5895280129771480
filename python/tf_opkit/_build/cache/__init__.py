"""The `store` of build results.

Tools run under `tracing`, which tells every path that they asked about. Those become
the `dependencies` that must still hold for a result to be reused.
"""
