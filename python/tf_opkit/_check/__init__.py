"""The op checker.

`launch` starts `host` in a process with guarded memory. There `campaign` takes
calls from `generate` and `vary`, and has an `executor` run each one's `trial` in a
further process, which may crash.
"""
