"""Custom ops for TensorFlow. Portable ones are also in `jax`, `keras` and `torch` here.

TF OpKit copies this file into the packages that it builds. They need nothing but the
framework in use.
"""

import importlib as _importlib

from ._opkit import deferring as _deferring
from ._opkit import wheel_binaries as _binaries


def _load() -> None:
  loader = _importlib.import_module(f"{__name__}._opkit.wheel_tensorflow")
  loader.wrappers.export(loader.load(), globals())


if _binaries.is_portable():
  _deferring.fill(globals(), _load)
else:
  _load()
