"""The fuzzer, `opkit check`.

`launch` starts `parent` in a process with guarded memory. There each op's `campaign`
takes calls from `inputs`, some of them by a `search`, and has an `executor` run each
one's `trial` in a `child`, which may crash. The result is a `report`.
"""
