"""Runs the thread check on one of the fuzzer's calls."""

import functools

import numpy as np

from tf_opkit import _tensorflow
from tf_opkit._check.core import threads, tolerances
from tf_opkit._check.fuzz import advice
from tf_opkit._check.fuzz.child import invoke, native
from tf_opkit._check.fuzz.child.outcomes import Defect, Outcome
from tf_opkit._check.fuzz.inputs import calls

PART = "threads"  # The part to blame for a crash during concurrent calls.


def _others(arguments: calls.Arguments) -> list[calls.Arguments]:
  """Returns calls for the same kernel, whose results most likely differ."""
  return [
    calls.map_arrays(
      lambda a: np.roll(a, 1) if a.dtype.kind in "fO" else a, arguments
    ),
    calls.map_arrays(lambda a: np.roll(a, 2) if a.ndim else a, arguments),
  ]


def run(op: str, arguments: calls.Arguments) -> Outcome:
  """Makes an accepted call, and variants of it, from several threads."""
  native.lay_out(native.FIRST)
  cases: list[threads.Case] = []
  for variant in [arguments, *_others(arguments)]:
    try:
      tensors = invoke.inputs(op, variant, invoke.fresh_tensor)
      call = functools.partial(invoke.outputs, op, tensors, invoke.fresh_tensor)
      cases.append((functools.partial(native.staggered, call), call()))
    except invoke.REFUSALS:
      continue
  if not cases:
    return Outcome()
  try:
    with native.blaming(PART):
      agree = not threads.difference(cases, tolerances.repeated)
  except invoke.REFUSALS:
    agree = False
  has_handles = any(isinstance(value, dict) for value in arguments.values())
  if agree or has_handles or _tensorflow.op_def(op).is_stateful:
    return Outcome()
  text = "Calls from several threads at once give wrong results."
  return Outcome(defect=Defect("race", advice.added(op, "race", text)))
