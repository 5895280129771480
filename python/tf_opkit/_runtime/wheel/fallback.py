"""Loads a wheel's ops by the wheel's own copy of this code, without tf-opkit.

Each import here is in the branch that needs it, as a wheel with classic ops lacks
the modules for portable ones.
"""

import os
from typing import Any

from .. import filenames


def fill(namespace: dict[str, Any], host: str) -> None:
  """Adds the ops to the globals of their package, or of its submodule for `host`."""
  package = namespace["__spec__"].parent
  folder = os.path.dirname(os.path.abspath(namespace["__file__"]))
  is_portable = os.path.exists(os.path.join(folder, filenames.PORTABLE))

  def load_into_tensorflow() -> None:
    from . import wheel_tensorflow

    wheel_tensorflow.fill(namespace, package, folder)

  if host != "tensorflow":
    if not is_portable:
      raise ImportError(
        f"{package} has classic ops, which only TensorFlow can run."
      )
    from . import wheel_binaries

    wheel_binaries.fill(namespace)
  elif is_portable:
    from . import deferring

    deferring.fill(namespace, load_into_tensorflow)
  else:
    load_into_tensorflow()
