"""Calls `benchmark_op` for `opkit bench`."""

import ast
import importlib
import inspect
import itertools
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._bench import benchmark, cases, report
from tf_opkit._bench.loops import library
from tf_opkit._check.compare.sample import Arguments
from tf_opkit._check.fuzz.child import user_code
from tf_opkit._check.fuzz.inputs import signature
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loader, tensorflow
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.opdef import signatures

_Function = Callable[..., Any]
# What to try for an input whose shape is not given. Equal sizes fit most ops.
_SHAPES = (256, 256), (256,), (), (32, 32, 32), (16, 16, 16, 16)
_MAX_TRIES = 200
_ATTRS = {"int": 1, "float": 1.0, "bool": False}  # For one with no default.


def _chosen(names: Sequence[str], wanted: str) -> str:
  """Returns the op to time. A gradient op is timed along with its forward op."""
  portable = filter(None, map(tensorflow_xla.served, names))
  gradients = {x.gradient for x in portable} | {f"{x}Grad" for x in names}
  choices = [x for x in names if x == wanted or not (wanted or x in gradients)]
  if len(choices) != 1:
    raise OpLibraryError(
      f"Choose one op with --op. The library has {', '.join(names) or 'none'}."
    )
  return choices[0]


def _with_attrs_it_names(
  function: _Function, attrs: Sequence[str]
) -> _Function:
  """Lets a reference leave out attrs that it does not use."""
  try:
    parameters = inspect.signature(function).parameters
  except ValueError:
    parameters = inspect.Signature().parameters
  takes_any = any(x.kind == x.VAR_KEYWORD for x in parameters.values())
  if takes_any or set(attrs) <= set(parameters):
    return function
  return lambda *inputs, **given: function(
    *inputs, **{k: v for k, v in given.items() if k in parameters}
  )


def _evaluated(text: str, names: Sequence[str], request: Request) -> Any:
  file, _, name = text.rpartition(":")
  if file.endswith(".py") and name.isidentifier():
    return runpy.run_path(file)[name]
  if name.isidentifier() and file.replace(".", "_").isidentifier():
    return getattr(importlib.import_module(file), name)
  tops = (x.partition(".")[0] for x in request.imports)
  scope = {"np": np, "tf": tf, **{x: sys.modules[x] for x in tops}}
  tree = ast.parse(text.strip(), mode="eval")
  used = {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)}
  if used & set(names) and not isinstance(tree.body, ast.Lambda | ast.Dict):
    return eval(f"lambda {', '.join(names)}: ({text}\n)", scope)
  return eval(text, scope)


def _reference(
  text: str, inputs: Sequence[str], attrs: Sequence[str], request: Request
) -> Any:
  with user_code.as_the_user(request, f"Cannot use the reference {text!r}"):
    found = _evaluated(text, [*inputs, *attrs], request)
    if isinstance(found, Mapping):
      return {host: _with_attrs_it_names(x, attrs) for host, x in found.items()}
    return _with_attrs_it_names(found, attrs)


def _type(arg: Any, typing: Mapping[str, tf.DType]) -> tf.DType:
  return tf.as_dtype(arg.type or typing[arg.type_attr or arg.type_list_attr])


def _typing(op: signature.Signature, dtype: str | None) -> dict[str, tf.DType]:
  def types(typing: Mapping[str, tf.DType]) -> list[str]:
    return [_type(x, typing).name for x in op.inputs + op.outputs]

  for typing in op.typings():
    if dtype in (None, *types(typing)):
      return typing
  known = sorted({x for typing in op.typings() for x in types(typing)})
  raise OpLibraryError(f"{op.name} has no {dtype}. It has {', '.join(known)}.")


def _guesses(
  op: signature.Signature, dtype: str | None, shapes: Sequence[Sequence[int]]
) -> Iterator[dict[str, Any]]:
  """Yields calls with random inputs, the likeliest shapes first."""
  typing, random = _typing(op, dtype), np.random.default_rng(0)
  attrs = {
    x.name: typing.get(x.name) or _ATTRS.get(x.type)
    for x in op.given_attrs
    if not x.HasField("default_value")
  }

  def value(arg: Any, shape: Sequence[int]) -> Any:
    kind = _type(arg, typing)
    if not (
      kind.is_floating or kind.is_complex or kind.is_integer or kind.is_bool
    ):
      raise OpLibraryError(
        f"Cannot make up a {kind.name} for {arg.name}. Give --samples."
      )
    made = (
      random.integers(16, size=shape)
      if kind.is_integer
      else random.normal(size=shape)
    )
    array = np.asarray(made > 0 if kind.is_bool else made).astype(
      kind.as_numpy_dtype
    )
    count = arg.number_attr or arg.type_list_attr
    return [array] * max(op.attrs[count].minimum, 2) if count else array

  choices = [[x] for x in shapes] + [_SHAPES] * (len(op.inputs) - len(shapes))
  # The rows that differ least from the first come first.
  rows = sorted(
    itertools.islice(
      itertools.product(*(range(len(x)) for x in choices)), 10**5
    ),
    key=sum,
  )
  for row in rows[:_MAX_TRIES]:
    triples = zip(op.inputs, choices, row, strict=True)
    yield attrs | {arg.name: value(arg, each[i]) for arg, each, i in triples}


def _first_accepted(
  subject: cases.Subject, guesses: Iterator[Arguments]
) -> Arguments:
  """Returns a call that the op takes, and on which the reference agrees."""
  refusal = disagreement = None
  for arguments in guesses:
    try:
      cases.Case(subject, 0, arguments)
    except AssertionError as error:
      if cases.is_wrong_result(error):
        disagreement = disagreement or error
      refusal = refusal or error
    else:
      return arguments
  raise disagreement or OpLibraryError(
    f"Found no call that works. Give --shape or --samples. {refusal}"
  )


def _arguments(
  request: Request,
  reference: str | None,
  dtype: str | None,
  shapes: Sequence[Sequence[int]],
  tolerances: tuple[float | None, float | None],
) -> tuple[_Function, list[Arguments], Any]:
  """Returns the op, the samples and the reference."""
  module = tensorflow.load_library(request.library)
  given = user_code.read_samples(request)
  name = _chosen(list(loader.contents_of(module).ops), *request.ops or [""])
  op = signature.Signature(name)
  if obstacle := op.obstacle():
    raise OpLibraryError(f"Cannot time {name}, as {obstacle}.")
  if len(shapes) > len(op.inputs):
    raise OpLibraryError(
      f"Got {len(shapes)} shapes for {len(op.inputs)} inputs."
    )
  function = getattr(module, signatures.function_name(name))
  inputs = [x.name for x in op.inputs]
  attrs = {x.name: signatures.identifier(x.name) for x in op.given_attrs}
  defaults = inspect.signature(function).parameters

  def as_arguments(call: Mapping[str, Any]) -> Arguments:
    values = {y: call.get(x, defaults[y].default) for x, y in attrs.items()}
    # A list would become a tensor.
    values = {
      k: tuple(v) if isinstance(v, list) else v for k, v in values.items()
    }
    return Arguments(*(call[x] for x in inputs), **values)

  names = list(map(signatures.identifier, inputs)), list(attrs.values())
  found = _reference(reference, *names, request) if reference else None
  if request.samples:
    if not given.get(name):
      raise OpLibraryError(f"{request.samples} has no sample of {name}.")
    return function, list(map(as_arguments, given[name])), found
  main = found.get("tensorflow") if isinstance(found, Mapping) else found
  guesses = map(as_arguments, _guesses(op, dtype, shapes))
  subject = cases.Subject(function, main, *tolerances)
  return function, [_first_accepted(subject, guesses)], found


def run(
  request: Request,
  reference: str | None,
  dtype: str | None,
  shapes: Sequence[Sequence[int]],
  **options: Any,
) -> report.Report:
  """Loads `request.library`, and times one op. The rest are the command's options."""
  if request.options:
    library.built_from[os.path.realpath(request.library)] = request.options
  tolerances = options["rtol"], options["atol"]
  arguments = _arguments(request, reference, dtype, shapes, tolerances)
  given = {k: v for k, v in options.items() if v not in (None, ())}
  return benchmark.benchmark_op(*arguments, **given)
