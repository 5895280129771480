"""The `store` of build results.

Tools run under `tracing`, which records every path that they access. Those paths become
the `dependencies`, which must be unchanged for a result to be reused.
"""
