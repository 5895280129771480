"""What each op library in a wheel gets a copy of, so that it needs nothing of ours.

These files import only each other. `wheel_init.py` becomes the copy's `__init__.py`.
"""
