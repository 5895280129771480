"""Tests an op's promise about its batch on one of the fuzzer's calls."""

from collections.abc import Sequence

from tf_opkit._check.core import batches, comparison
from tf_opkit._check.fuzz.child import invoke
from tf_opkit._check.fuzz.child.outcomes import DefectError
from tf_opkit._check.fuzz.inputs import calls
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.portable import functions


def check(name: str, arguments: calls.Arguments) -> None:
  """Raises DefectError if a call that the op accepts shows the promise to be false."""
  op = tensorflow_xla.served(name)
  if not (op and op.batched and calls.has_ordinary_floats(arguments)):
    return
  inputs = {x.name: calls.items(arguments[x.name]) for x in op.signature.inputs}
  outputs = op.signature.outputs

  def result(arrays: Sequence[calls.Array]) -> list[list[object]]:
    rest, given = iter(arrays), dict(arguments)
    for x in op.signature.inputs:
      each = [next(rest) for _ in inputs[x.name]]
      given[x.name] = each if x.is_list else each[0]
    return functions.outputs(
      op, invoke.result(name, given, invoke.fresh_tensor)
    )

  def run(arrays: Sequence[calls.Array]) -> list[calls.Array]:
    return [comparison.as_array(y) for each in result(arrays) for y in each]

  arrays = [x for each in inputs.values() for x in each]
  made = zip(outputs, result(arrays), strict=True)
  if text := batches.false_claim(
    op,
    run,
    arrays,
    [op.batched.get(x) for x, each in inputs.items() for _ in each],
    [op.batched.get(x.name) for x, each in made for _ in each],
  ):
    raise DefectError("batch", text)
