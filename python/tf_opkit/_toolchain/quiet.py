"""Keeps TensorFlow's start-up log out of a command's output."""

import contextlib
import os
import sys

from tf_opkit._toolchain import errors, target


def import_tensorflow() -> None:
  """Imports TensorFlow, if there is one. It logs before it reads its log level."""
  sys.stderr.flush()
  saved = os.dup(2)
  try:
    with (
      open(os.devnull, "wb") as nowhere,
      contextlib.suppress(errors.BuildError),
    ):
      os.dup2(nowhere.fileno(), 2)
      target.installed()
  finally:
    sys.stderr.flush()
    os.dup2(saved, 2)
    os.close(saved)
