"""What runs an op library. A wheel may carry a copy of it, as `_opkit`.

These files import only each other.
"""
