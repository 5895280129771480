"""This package's portable ops, for the framework that this module is named after.

TF OpKit copies this file into the packages that it builds.
"""

from ._opkit import wheel_binaries as _binaries

_binaries.fill(globals())
