"""Runs the user's own Python: the modules to import, and the samples."""

import contextlib
import importlib
import os
import pathlib
import runpy
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import tensorflow as tf

import tf_opkit
from tf_opkit import _tensorflow
from tf_opkit._check import request
from tf_opkit._check.inputs import calls
from tf_opkit._runtime import loader
from tf_opkit._toolchain import errors


def _preferring(
  library: str, load: Callable[[Any], Any]
) -> Callable[[Any], Any]:
  """Returns a loader that gives `library` in place of another build of its ops."""
  module = loader.load_library(library)
  held = loader.contents_of(module)
  names = [*held.ops, *(kernel.op for kernel in held.kernels)]

  def instead(path: Any) -> types.ModuleType | Any:
    data = pathlib.Path(path).read_bytes() if os.path.isfile(path) else b""
    is_same = names and all(f"{name}\0".encode() in data for name in names)
    return module if is_same else load(path)

  return instead


@contextlib.contextmanager
def _as_the_user(what: request.Request, complaint: str) -> Iterator[None]:
  with contextlib.ExitStack() as stack:
    stack.callback(os.chdir, os.getcwd())
    os.chdir(what.folder)
    sys.path.append(what.folder)  # Last, so that it hides nothing.
    if what.library:
      loaders = [(tf, "load_op_library"), (tf, "load_library")]
      loaders += [(tf_opkit, "load_library"), (loader, "load_library")]
      for owner, name in loaders:
        instead = _preferring(what.library, getattr(owner, name))
        stack.enter_context(mock.patch.object(owner, name, instead))
    try:
      yield
    except (Exception, SystemExit) as error:  # It is the user's code.
      raise errors.OpLibraryError(f"{complaint}: {error!r}") from None


def run_imports(what: request.Request) -> None:
  """Imports the modules of --import, if that is still to do."""
  for module in what.imports:
    if module not in sys.modules:
      with _as_the_user(what, f"Cannot import {module}"):
        importlib.import_module(module)


def _as_data(op: str, sample: object) -> calls.Arguments:
  """Checks a user's sample, and turns its inputs into arrays."""
  op_def = _tensorflow.op_def(op)
  if op_def is None:
    raise errors.OpLibraryError(
      f"There is a sample for {op!r}, but no such op."
    )
  inputs = {arg.name: arg for arg in op_def.input_arg}
  names = [*inputs, *(attr.name for attr in op_def.attr)]
  if not isinstance(sample, dict) or not set(inputs) <= set(sample) <= set(
    names
  ):
    raise errors.OpLibraryError(
      f"A sample of {op} must be a dict with each of {list(inputs)} and no keys "
      f"but {names}. Got {sample!r:.200}."
    )

  def array(value: Any, arg: Any) -> Any:
    if isinstance(value, dict):
      return value
    try:
      tensor = tf.convert_to_tensor(value, arg.type or None)
    except (TypeError, ValueError) as error:
      raise errors.OpLibraryError(
        f"In a sample of {op}, {arg.name} is bad: {error}"
      ) from None
    return calls.as_array(tensor)

  return sample | {
    name: [array(v, arg) for v in calls.items(sample[name])]
    if arg.number_attr or arg.type_list_attr
    else array(sample[name], arg)
    for name, arg in inputs.items()
  }


def read_samples(what: request.Request) -> dict[str, list[calls.Arguments]]:
  """Returns the calls to start from, by op."""
  run_imports(what)
  samples: Any = (
    {} if what.only_call is None else {what.ops[0]: [what.only_call]}
  )
  if what.samples:
    wanted = 'Python that sets SAMPLES = {"Op": [arguments]}'
    with _as_the_user(what, f"{what.samples} must be {wanted}"):
      names = runpy.run_path(what.samples)
      samples = dict(names["SAMPLES"])
    if names.get("RECORDED"):  # The tests may have used other libraries too.
      samples = {k: v for k, v in samples.items() if _tensorflow.op_exists(k)}
  return {
    op: [_as_data(op, sample) for sample in calls.items(found)]
    for op, found in samples.items()
  }
