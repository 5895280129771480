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

from tf_opkit import _tensorflow
from tf_opkit._check.core import comparison
from tf_opkit._check.fuzz.inputs import calls
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loader, registry, tensorflow
from tf_opkit._reload import reloading, sources
from tf_opkit._toolchain.options import BuildOptions


def _preferring(library: str, load: Callable[..., Any]) -> Callable[..., Any]:
  """Returns a loader that gives `library` in place of another build of its ops."""
  module = tensorflow.load_library(library)
  registered = loader.contents_of(module)
  names = [*registered.ops, *(kernel.op for kernel in registered.kernels)]

  def instead(path: Any, *more: Any) -> types.ModuleType | Any:
    data = pathlib.Path(path).read_bytes() if os.path.isfile(path) else b""
    is_same = names and all(f"{name}\0".encode() in data for name in names)
    return module if is_same else load(path, *more)

  return instead


def _reusing_checked_build(request: Request) -> Callable[..., Any]:
  """Returns a `sources.load` that does not build the checked sources again."""
  load, checked = sources.load, request.options and set(request.options.srcs)

  def instead(options: BuildOptions, *more: Any, **named: Any) -> Any:
    if checked and set(options.srcs) == checked:
      return tensorflow.load_library(request.library)
    return load(options, *more, **named)

  return instead


@contextlib.contextmanager
def as_the_user(request: Request, message: str) -> Iterator[None]:
  """Runs the user's code, whose loads of the same ops give the request's library."""
  with contextlib.ExitStack() as stack:
    stack.callback(os.chdir, os.getcwd())
    os.chdir(request.folder)
    sys.path.append(request.folder)  # Last, so that it shadows no module.
    if request.library:
      stack.enter_context(
        mock.patch.object(sources, "load", _reusing_checked_build(request))
      )
      loaders = [
        (tf, "load_op_library"),
        (tf, "load_library"),
        (reloading, "load"),
      ]
      for owner, name in [*loaders, (tensorflow, "load_library")]:
        instead = _preferring(request.library, getattr(owner, name))
        stack.enter_context(mock.patch.object(owner, name, instead))
    try:
      yield
    except (Exception, SystemExit) as error:  # It is the user's code.
      raise OpLibraryError(f"{message}: {error!r}") from None


def run_imports(request: Request) -> None:
  """Imports the modules of --import, unless they are imported already."""
  for module in request.imports:
    if module not in sys.modules:
      with as_the_user(request, f"Cannot import {module}"):
        importlib.import_module(module)


def _as_data(op: str, sample: object) -> calls.Arguments:
  """Checks a user's sample, and turns its inputs into arrays."""
  op_def = _tensorflow.op_def(op)
  if op_def is None:
    raise OpLibraryError(f"There is a sample for {op!r}, but no such op.")
  inputs = {arg.name: arg for arg in op_def.input_arg}
  names = [*inputs, *(attr.name for attr in op_def.attr)]
  if not isinstance(sample, dict) or not set(inputs) <= set(sample) <= set(
    names
  ):
    raise OpLibraryError(
      f"A sample of {op} must be a dict with each of {list(inputs)} and no keys "
      f"but {names}. Got {sample!r:.200}."
    )

  def array(value: Any, arg: Any) -> Any:
    if isinstance(value, dict):
      return value
    try:
      tensor = tf.convert_to_tensor(value, arg.type or None)
    except (TypeError, ValueError) as error:
      raise OpLibraryError(
        f"In a sample of {op}, {arg.name} is bad: {error}"
      ) from None
    return comparison.as_array(tensor)

  return sample | {
    name: [array(v, arg) for v in calls.items(sample[name])]
    if arg.number_attr or arg.type_list_attr
    else array(sample[name], arg)
    for name, arg in inputs.items()
  }


def read_samples(request: Request) -> dict[str, list[calls.Arguments]]:
  """Returns the calls to start from, by op."""
  run_imports(request)
  samples: Any = (
    {} if request.only_call is None else {request.ops[0]: [request.only_call]}
  )
  if request.samples:
    wanted = 'Python that sets SAMPLES = {"Op": [arguments]}'
    with as_the_user(request, f"{request.samples} must be {wanted}"):
      names = runpy.run_path(request.samples)
      samples = dict(names["SAMPLES"])
    if names.get("RECORDED"):  # The tests may have used other libraries too.
      samples = {k: v for k, v in samples.items() if registry.op_exists(k)}
  return {
    op: [_as_data(op, sample) for sample in calls.items(found)]
    for op, found in samples.items()
  }
