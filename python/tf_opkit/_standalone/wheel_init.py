"""TensorFlow ops, from the binary in this folder that fits the one installed.

TF OpKit copies this file into the packages that it builds. It needs nothing but
TensorFlow. If it finds tf-opkit, it uses only that package's public names.
"""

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

_FOLDER = os.path.dirname(__file__)
_OPTIONS = os.path.join(_FOLDER, filenames.OPTIONS)


def _no_binary(wanted: str) -> str:
  present = [
    found[1]
    for name in sorted(os.listdir(_FOLDER))
    if (found := re.fullmatch(r"tensorflow-(.+)\.so", name))
  ]
  text = (
    f"{__name__} has no binary for TensorFlow {wanted}, which is installed. "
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


def _load() -> types.ModuleType:
  name = filenames.binary_name(tf.__version__, tf.sysconfig.get_lib())
  for each in (name, filenames.PORTABLE):
    if os.path.exists(binary := os.path.realpath(os.path.join(_FOLDER, each))):
      if _HAS_OPKIT:
        return tf_opkit.load_library(binary)
      return wrappers.load_unchecked(binary, f"{__name__}._loaded")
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
  raise ImportError(problem, name=__name__)


wrappers.export(_load(), globals())
