"""Loads the binary of a wheel that fits the TensorFlow that is installed.

If it finds tf-opkit, it uses only that package's public names.
"""

import ctypes
import json
import os
import re
import shlex
import sys
import types

import tensorflow as tf

from . import filenames, wrappers

try:
  import tf_opkit

  _HAS_OPKIT = True
except ImportError:
  _HAS_OPKIT = False

_MODULE = __name__.rsplit(".", 2)[0]
_FOLDER = os.path.dirname(os.path.dirname(__file__))
_OPTIONS = os.path.join(_FOLDER, filenames.OPTIONS)


def _no_binary(wanted: str) -> str:
  present = [
    found[1]
    for name in sorted(os.listdir(_FOLDER))
    if (found := re.fullmatch(r"tensorflow-(.+)\.so", name))
  ]
  text = (
    f"{_MODULE} has no binary for TensorFlow {wanted}, which is installed. "
    f"It has one for {', '.join(present)}."
  )
  if pips := [name for name in present if re.fullmatch(r"[\d.]+", name)]:
    installed = os.listdir(os.path.dirname(tf.sysconfig.get_lib()))
    is_cpu = any(name.startswith("tensorflow_cpu-") for name in installed)
    package = "tensorflow-cpu" if is_cpu else "tensorflow"
    command = [
      sys.executable,
      "-m",
      "pip",
      "install",
      f"{package}=={pips[-1]}.*",
    ]
    text += f"\nTo use {pips[-1]}, run: {shlex.join(command)}"
  return text


def _load_binary(binary: str) -> types.ModuleType:
  real = os.path.realpath(binary)
  if _HAS_OPKIT:
    module = tf_opkit.load_library(binary)
  else:
    module = wrappers.load_unchecked(real, f"{_MODULE}._loaded")
  # Where tf-opkit has done this, or has loaded a twin of the file, nothing changes.
  try:
    code = ctypes.CDLL(real, os.RTLD_NOLOAD)
  except OSError:
    return module
  if hasattr(code, "opkit_table"):
    from . import (  # Classic ops load sooner without.
      tensorflow_host,
      wheel_binaries,
    )

    tensorflow_host.serve(code, module, wheel_binaries.adapter)
  return module


def load() -> types.ModuleType:
  """Returns the module of the ops."""
  name = filenames.binary_name(tf.__version__, tf.sysconfig.get_lib())
  for each in (name, filenames.PORTABLE):
    if os.path.exists(binary := os.path.join(_FOLDER, each)):
      return _load_binary(binary)
  origin = " from conda" if name.endswith("-conda.so") else ""
  problem = _no_binary(tf.__version__ + origin)
  if os.path.exists(_OPTIONS) and not _HAS_OPKIT:
    problem += "\nOr install TF OpKit and g++, and it compiles for any version."
  elif os.path.exists(_OPTIONS):
    with open(_OPTIONS, "rb") as file:
      options = json.load(file)
    try:
      root = os.path.join(_FOLDER, filenames.SOURCES)
      return tf_opkit.load_sources(root=root, **options)
    except tf_opkit.BuildError as error:
      problem += f"\nCompiling it failed: {error}"
  raise ImportError(problem, name=_MODULE)
