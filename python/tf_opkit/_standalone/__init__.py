"""What each op library in a wheel gets a copy of, so that it needs nothing of ours.

These files import only each other. There, `wheel_init.py` is the library's module,
`wheel_host.py` is each of its submodules, and the rest lies in `_opkit`.
"""
