"""Loads the binary of a wheel that fits the TensorFlow that is installed.

If it finds tf-opkit, it uses only that package's public names.
"""

import ctypes
import json
import mmap
import os
import re
import shlex
import struct
import sys
import types

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from .. import filenames
from ..opdef import wrappers

try:
  import tf_opkit

  _HAS_OPKIT = True
except ImportError:
  _HAS_OPKIT = False

_MODULE = __name__.rsplit(".", 3)[0]
_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_OPTIONS = os.path.join(_FOLDER, filenames.OPTIONS)
_RECORD = b".tf_opkit\0"  # The name of its section.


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


def _op_names(binary: str) -> list[str]:
  """Returns the ops that a library's record lists, or none if it has no such record."""
  try:
    with (
      open(binary, "rb") as file,
      mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as elf,
    ):
      table, step, count, names = struct.unpack_from("<40xQ10xHHH", elf)
      sections = [
        struct.unpack_from("<I20xQQ", elf, table + i * step)
        for i in range(count)
      ]
      for name, start, size in sections:
        at = sections[names][1] + name
        if elf[at : at + len(_RECORD)] == _RECORD:
          # A checksum of eight digits comes first.
          return list(json.loads(elf[start + 8 : start + size])["op_names"])
  except (OSError, LookupError, OverflowError, ValueError, struct.error):
    pass
  return []


def _owner(op: str) -> str:
  with open("/proc/self/maps", "rb") as maps:
    mapped = set(re.findall(rb"(?m) (/.*\.so)$", maps.read()))
  return next(
    (x for x in map(os.fsdecode, mapped) if op in _op_names(x)),
    "TensorFlow itself, or another library",
  )


def _code_if_loaded(binary: str) -> ctypes.CDLL | None:
  try:
    return ctypes.CDLL(binary, os.RTLD_NOLOAD)
  except OSError:
    return None


def _refuse_taken_ops(binary: str) -> None:
  """A load cannot be undone, and its kernels would break the op that is there."""
  for op in _op_names(binary):
    if op_def_registry.get(op) and not _code_if_loaded(binary):
      raise ImportError(
        f"{_MODULE} registers the op {op}, which is taken by {_owner(op)}. Import "
        f'only one of them, or have its author rename the op, as "MyProject>{op}".',
        name=_MODULE,
      )


def _load_binary(binary: str) -> types.ModuleType:
  real = os.path.realpath(binary)
  if _HAS_OPKIT:
    module = tf_opkit.load_library(binary)
  else:
    _refuse_taken_ops(real)
    module = wrappers.load_unchecked(real, f"{_MODULE}._loaded")
  # Where tf-opkit has done this, or has loaded a twin of the file, nothing changes.
  if (code := _code_if_loaded(real)) and hasattr(code, "opkit_table"):
    from ..hosts import tensorflow_host  # Classic ops load sooner without.
    from . import wheel_binaries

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
