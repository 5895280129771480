"""Custom ops for TensorFlow. Portable ones are also in `jax`, `keras` and `torch` here.

TF OpKit copies this file into the packages that it builds. They need nothing but the
framework in use.
"""

import importlib as _importlib
import os as _os

from ._opkit import deferring as _deferring
from ._opkit import filenames as _filenames


def _load() -> None:
  loader = _importlib.import_module(f"{__name__}._opkit.wheel_tensorflow")
  loader.wrappers.export(loader.load(), globals())


if _os.path.exists(
  _os.path.join(_os.path.dirname(__file__), _filenames.PORTABLE)
):
  _deferring.fill(globals(), _load)
else:
  _load()
