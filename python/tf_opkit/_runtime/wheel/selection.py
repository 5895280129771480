"""Chooses what in a wheel fits the installed TensorFlow: a binary, or the sources."""

import json
import os
import re
import shlex
import sys
from typing import Any

import tensorflow as tf

from .. import filenames


def _wanted() -> str:
  return filenames.binary_name(tf.__version__, tf.sysconfig.get_lib())


def binary(folder: str) -> str | None:
  """Returns the path of the binary to load from a library's directory, if any."""
  paths = (os.path.join(folder, x) for x in (_wanted(), filenames.PORTABLE))
  return next(filter(os.path.exists, paths), None)


def build_arguments(folder: str) -> dict[str, Any] | None:
  """Returns those of `tf_opkit.build_library`, if the wheel has sources."""
  if not os.path.exists(options := os.path.join(folder, filenames.OPTIONS)):
    return None
  with open(options, "rb") as file:
    return dict(json.load(file), root=os.path.join(folder, filenames.SOURCES))


def no_binary(package: str, folder: str, advice: str = "") -> ImportError:
  """Returns the error for a wheel that does not fit. `advice` is its last line."""
  present = [
    found[1]
    for name in sorted(os.listdir(folder))
    if (found := re.fullmatch(r"tensorflow-(.+)\.so", name))
  ]
  origin = " from conda" if _wanted().endswith("-conda.so") else ""
  text = (
    f"{package} has no binary for TensorFlow {tf.__version__}{origin}, which is "
    f"installed. It has one for {', '.join(present)}."
  )
  if from_pip := [name for name in present if re.fullmatch(r"[\d.]+", name)]:
    installed = os.listdir(os.path.dirname(tf.sysconfig.get_lib()))
    is_cpu = any(name.startswith("tensorflow_cpu-") for name in installed)
    requirement = f"tensorflow{'-cpu' if is_cpu else ''}=={from_pip[-1]}.*"
    command = shlex.join([sys.executable, "-m", "pip", "install", requirement])
    text += f"\nTo use {from_pip[-1]}, run: {command}"
  return ImportError(f"{text}\n{advice}".rstrip(), name=package)
