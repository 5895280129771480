"""Checks a library's ops in turn, passing handles from those that make them."""

import pathlib
import runpy
import sys
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2

from tf_opkit import _tensorflow
from tf_opkit._check import request
from tf_opkit._check.host import campaign, executor
from tf_opkit._check.inputs import calls, signature
from tf_opkit._runtime import loader
from tf_opkit._toolchain import errors

_MOST_STEPS = 3  # That a handle goes through before an op gets it.
_Handles = dict[tf.DType, list[calls.Arguments]]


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
    name: [array(v, arg) for v in sample[name]]
    if arg.number_attr or arg.type_list_attr
    else array(sample[name], arg)
    for name, arg in inputs.items()
  }


def _read_samples(what: request.Request) -> dict[str, list[calls.Arguments]]:
  """Runs in the executor, as it may run ops."""
  samples: Any = (
    {} if what.only_call is None else {what.ops[0]: [what.only_call]}
  )
  if what.samples:
    try:
      samples = dict(runpy.run_path(what.samples)["SAMPLES"])
    except Exception as error:  # It is the user's code.
      raise errors.OpLibraryError(
        f'{what.samples} must be Python that sets SAMPLES = {{"Op": [arguments]}}: '
        f"{error!r}"
      ) from None
  return {
    op: [_as_data(op, s) for s in calls.items(found)]
    for op, found in samples.items()
  }


def _learn_handles(
  op: signature.Signature, done: campaign.Campaign, handles: _Handles
) -> None:
  """Keeps the handles that an op made, and those that it may have set up."""
  for seed in done.seeds()[:1]:
    given = {
      name: value for name, value in seed.items() if isinstance(value, dict)
    }
    if any("copies" in recipe for recipe in given.values()):
      return
    for index, name in next(o.handles for a, o in done.accepted if a is seed):
      handles[tf.as_dtype(name)].append(
        {"op": op.name, "arguments": seed, "output": index}
      )
    if len(given) == 1 and op.handle_types(op.inputs) == [tf.resource]:
      ((name, recipe),) = given.items()
      steps = [
        *recipe.get("then", ()),
        {"op": op.name, "arguments": seed | {name: calls.SELF}},
      ]
      # An op with outputs most likely just reads, unless it took a bare handle.
      if len(steps) <= (1 if op.outputs else _MOST_STEPS):
        handles[tf.resource].append(recipe | {"then": steps})


def check(what: request.Request, folder: pathlib.Path) -> dict[str, Any]:
  """Returns the report."""
  names, docs = list(what.ops), {}
  if what.library:
    held = loader.contents_of(loader.load_library(what.library))
    declared = op_def_pb2.OpList.FromString(held.op_list).op
    docs = {op.name: f"{op.summary} {op.description}" for op in declared}
    names = list(
      dict.fromkeys([*held.ops, *(kernel.op for kernel in held.kernels)])
    )
  for name in what.ops:
    if name not in names:
      raise errors.OpLibraryError(
        f"{what.library} has no op {name}. It has: {', '.join(names)}."
      )
  undeclared = [name for name in names if not _tensorflow.op_exists(name)]
  ops = [
    signature.Signature(name, docs.get(name, ""))
    for name in names
    if name not in undeclared
  ]
  wanted = [op for op in ops if op.name in (what.ops or names)]
  if what.only_call is None and any(
    op.handle_types(op.inputs) for op in wanted
  ):
    wanted = [
      op
      for op in ops
      if op in wanted or op.handle_types(op.inputs + op.outputs)
    ]

  child = executor.Executor(what, folder)
  samples = child.run(_read_samples, what, seconds=120)
  handles: _Handles = {dtype: [] for dtype in calls.HANDLE_TYPES}
  results: dict[str, campaign.Campaign] = {}
  # Makers of handles, then ops that may set one up, then those that read it. Each
  # gets a second turn if it needs a handle that a later one has prepared.
  takers = [op for op in wanted if op.handle_types(op.inputs)]
  setters = [op for op in takers if not op.outputs]
  readers = [op for op in takers if op.outputs]
  for op in (
    [op for op in wanted if op not in takers]
    + setters * 2
    + readers * 2
    + setters
  ):
    if (
      op.name in results
      and results[op.name].summary()["status"] != "not exercised"
    ):
      continue
    results[op.name] = done = campaign.Campaign(op, what, child)
    print(
      f"[{len(results)}/{len(wanted)}] {op.name}",
      end=" ",
      file=sys.stderr,
      flush=True,
    )
    done.run(samples.get(op.name, ()), handles)
    print(done.summary()["status"], file=sys.stderr)
    _learn_handles(op, done, handles)
    if not op.obstacle():
      child.stop()  # So that no op answers for the damage of another.
  child.stop()

  shown = [results[name] for name in what.ops or names if name in results]
  reason = "the library has only its kernels, and nothing here declares it."
  return {
    "library": what.library,
    "seed": what.seed,
    "memory_guarded": child.guarded,
    "ops": [done.summary() for done in shown]
    + [
      {
        "op": n,
        "status": "not exercised",
        "reason": reason,
        "accepted": 0,
        "refused": 0,
      }
      for n in undeclared
    ],
    "findings": [
      finding for done in shown for finding in done.findings.values()
    ],
  }
