"""TensorFlow ops, from the binary in this folder that fits the one installed.

TF OpKit copies this file into the packages that it builds, as an `__init__.py`, with
its SIBLINGS. They need nothing but TensorFlow there. If it finds tf-opkit, of any
release, it uses only that package's public names.
"""

import json
import os
import re
import shlex
import sys
import types
from typing import Any

SIBLINGS = ("signatures.py", "wire.py", "wrappers.py")
PORTABLE = "portable.so"  # It fits every TensorFlow.
SOURCES = "sources"  # A folder.
OPTIONS = "sources.json"  # The arguments of `load_sources` that build it.


def release(version: str) -> str:
  """Returns "2.19" for "2.19.1", and a prerelease's version as it is."""
  return re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", version)


def binary_name(version: str, root: str) -> str:
  """Names the binary for the TensorFlow whose package is the folder `root`."""
  if version == "portable":
    return PORTABLE
  # conda's has another ABI, as its Abseil is a package of its own.
  include = os.path.join(root, "include")
  conda = os.path.isdir(include) and not os.path.isdir(f"{include}/absl")
  return f"tensorflow-{release(version)}{'-conda' * conda}.so"


def _no_binary(module: str, folder: str, wanted: str, root: str) -> str:
  present = [
    found[1]
    for name in sorted(os.listdir(folder))
    if (found := re.fullmatch(r"tensorflow-(.+)\.so", name))
  ]
  lines = [
    f"{module} has no binary for TensorFlow {wanted}, which is installed. "
    f"It has one for {', '.join(present)}."
  ]
  if pips := [name for name in present if re.fullmatch(r"[\d.]+", name)]:
    installed = os.listdir(os.path.dirname(root))
    cpu = any(name.startswith("tensorflow_cpu-") for name in installed)
    command = [sys.executable, "-m", "pip", "install"]
    command.append(f"tensorflow{'-cpu' * cpu}=={pips[-1]}.*")
    lines.append(f"To use {pips[-1]}, run: {shlex.join(command)}")
  if os.path.exists(os.path.join(folder, OPTIONS)):
    lines.append(
      "Or install TF OpKit and g++, and it compiles for any version."
    )
  return "\n".join(lines)


def load(module: str, folder: str) -> types.ModuleType:
  """Loads the ops in a folder, or raises an ImportError that names `module`."""
  import tensorflow as tf

  from . import wrappers

  try:
    import tf_opkit

    has_opkit = True
  except ImportError:
    has_opkit = False
  root = tf.sysconfig.get_lib()
  name = binary_name(tf.__version__, root)
  for each in (name, PORTABLE):
    if os.path.exists(binary := os.path.realpath(os.path.join(folder, each))):
      if has_opkit:
        return tf_opkit.load_library(binary)
      return wrappers.load_unchecked(binary, f"{module}._loaded")
  wanted = tf.__version__ + " from conda" * name.endswith("-conda.so")
  problem = _no_binary(module, folder, wanted, root)
  if not (has_opkit and os.path.exists(os.path.join(folder, OPTIONS))):
    raise ImportError(problem, name=module)
  with open(os.path.join(folder, OPTIONS), "rb") as file:
    options = json.load(file)
  try:
    return tf_opkit.load_sources(root=os.path.join(folder, SOURCES), **options)
  except tf_opkit.BuildError as error:
    problem = "\n".join(problem.splitlines()[:-1])
    raise ImportError(
      f"{problem}\nCompiling it failed: {error}", name=module
    ) from None


def export(ops: types.ModuleType, namespace: dict[str, Any]) -> None:
  """Puts the functions of a module of ops into another module's globals."""
  from .wrappers import publish

  # A tf-opkit that is older than the wheel gives TensorFlow's own module.
  names = vars(ops).get("__all__") or [
    name
    for name, value in sorted(vars(ops).items())
    if getattr(value, "__module__", None) == ops.__name__ and name[0] != "_"
  ]
  functions = {name: getattr(ops, name) for name in names}
  for name, function in functions.items():
    publish(function, namespace["__name__"], name)
  namespace.update(functions, __all__=names)


if __name__ != "tf_opkit._library.picker":
  export(load(__name__, os.path.dirname(__file__)), globals())
