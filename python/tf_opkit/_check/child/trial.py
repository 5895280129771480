"""The checks of one call. They run in the executor's process, and may kill it."""

import contextlib
import ctypes
import dataclasses
import functools
import hashlib
import itertools
import pickle
import re
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._check.child import invoke
from tf_opkit._check.inputs import calls, generate

v1 = tf.compat.v1
_process = ctypes.CDLL(None)
_BROKEN_OUTPUT = re.compile(
  r"Missing \d+-th output|does not match declared output|didn't produce"
)


class _Memory(NamedTuple):
  """How guard.c lays out new tensors. As numbers, the bytes are large or NaN."""

  padding: int
  body: int
  at_end: int


_FIRST, _SECOND = _Memory(0x4B, 0x55, 1), _Memory(0xCD, 0xFF, 0)


@dataclasses.dataclass
class Outcome:
  """What came of a call.

  Attributes:
    refusal: The error with which the op refused it, or None.
    defect: The name of a check that failed, and a message.
    refused_in_graph: The shape function's error, for a call that the kernel took.
    knows_shapes: Whether the shape function gave any output's rank.
    handles: For each resource or variant output, its index and type.
  """

  refusal: str | None = None
  defect: tuple[str, str] | None = None
  refused_in_graph: str = ""
  knows_shapes: bool = False
  handles: list[tuple[int, str]] = dataclasses.field(default_factory=list)


class _DefectError(Exception):
  """Its arguments are the check's name and a message."""


def start_guard(largest: int) -> bool:
  """Guards tensors from now on, and refuses larger ones. Returns whether it can."""
  if not hasattr(_process, "opkit_start"):
    return False
  ctypes.c_size_t.in_dll(_process, "opkit_largest").value = largest
  return bool(_process.opkit_start())


def _lay_out(memory: _Memory) -> None:
  if hasattr(_process, "opkit_start"):
    for name, value in memory._asdict().items():
      ctypes.c_int.in_dll(_process, f"opkit_{name}").value = value


def _check_padding() -> None:
  if hasattr(_process, "opkit_start"):
    _process.opkit_check()
    overrun = ctypes.c_size_t.in_dll(_process, "opkit_overrun")
    size, overrun.value = overrun.value, 0
    if size:
      raise _DefectError(
        "out-of-bounds", f"It writes outside a tensor of {size} bytes."
      )


def _value(tensor: tf.Tensor) -> calls.Array:
  if tensor.dtype in calls.HANDLE_TYPES:
    return np.zeros(tensor.shape, bool)
  return calls.as_array(tensor)


def _digest(values: list[calls.Array]) -> bytes:
  digest = hashlib.sha1(usedforsecurity=False)
  for value in values:
    digest.update(str(value.shape).encode())
    digest.update(
      repr(value.tolist()).encode()
      if value.dtype == object
      else value.tobytes()
    )
  return digest.digest()


def _eager(
  op: str, arguments: calls.Arguments, memory: _Memory, outcome: Outcome
) -> list[calls.Array]:
  _lay_out(memory)
  inputs = []

  def convert(array: calls.Array) -> tf.Tensor:
    inputs.append((array, invoke.fresh_tensor(array)))
    return inputs[-1][1]

  try:
    tensors = invoke.outputs(op, arguments, convert)
  finally:
    _check_padding()
  for array, tensor in inputs:
    if _digest([array]) != _digest([_value(tensor)]):
      raise _DefectError(
        "input-changed",
        "It changes an input that its caller still holds. To reuse a buffer, use "
        "forward_input_or_allocate_output.",
      )
  outcome.handles = [
    (i, t.dtype.name)
    for i, t in enumerate(tensors)
    if t.dtype in calls.HANDLE_TYPES
  ]
  return list(map(_value, tensors))


def _unwritten(first: calls.Array, second: calls.Array) -> list[int]:
  """The elements that hold, in both runs, the bytes they were allocated with."""
  if first.dtype == object or first.shape != second.shape or not first.size:
    return []
  a, b = (
    np.frombuffer(x.tobytes(), np.uint8).reshape(x.size, -1)
    for x in (first, second)
  )
  return list(
    np.flatnonzero(((a == _FIRST.body) & (b == _SECOND.body)).all(axis=1))
  )


def _check_repeats(
  op: str,
  arguments: calls.Arguments,
  first: list[calls.Array],
  outcome: Outcome,
) -> None:
  """Runs the call on other garbage in memory, and explains any difference."""
  run = functools.partial(_eager, op, arguments, outcome=outcome)
  second = run(_SECOND)
  seen = {_FIRST: _digest(first), _SECOND: _digest(second)}
  if seen[_FIRST] == seen[_SECOND]:
    return
  # Enough runs, in no short cycle, that chance does not pass for a pattern.
  order = [
    (_FIRST, _SECOND)[turn == "b"] for turn in "baabbbabaaabbaababbbaaba"
  ]
  for index, pair in enumerate(zip(first, second, strict=True)):
    if (found := _unwritten(*pair)) and found[0] in _unwritten(
      run(_FIRST)[index], run(_SECOND)[index]
    ):
      raise _DefectError(
        "unwritten-output",
        f"It leaves {len(found)} of the {pair[0].size} elements of output {index} "
        f"unwritten, from element {found[0]}.",
      )
  if not all(_digest(run(memory)) == seen[memory] for memory in order):
    if _tensorflow.op_def(op).is_stateful:
      return
    raise _nondeterministic()
  if _digest(run(_FIRST._replace(body=_SECOND.body))) != seen[_FIRST]:
    raise _DefectError(
      "unwritten-output",
      "Its result depends on memory that it never initialised.",
    )
  raise _DefectError(
    "out-of-bounds", "Its result depends on the memory outside a tensor."
  )


def _nondeterministic() -> _DefectError:
  return _DefectError(
    "nondeterministic",
    "Equal calls give different results, but it is not stateful, so TensorFlow may "
    "fold or merge them. Add .SetIsStateful(), or remove the state.",
  )


_RESULTS: dict[bytes, bytes] = {}

# What a graph may know of an input.
_KNOWLEDGE: dict[str, invoke.Convert] = {
  "shapes": lambda a: v1.placeholder(a.dtype, a.shape),
  "values": lambda a: (
    tf.constant(a) if a.size < 100 else v1.placeholder(a.dtype, a.shape)
  ),
  "ranks": lambda a: v1.placeholder(a.dtype, [None] * a.ndim),
  "types": lambda a: v1.placeholder(a.dtype),
}


@functools.cache
def _scratch_graph() -> tf.Graph:
  return tf.Graph()


_INFERRED: dict[bytes, list[tf.TensorShape] | str] = {}


def _infer(
  op: str, arguments: calls.Arguments, known: str
) -> list[tf.TensorShape] | str:
  """Returns the shape function's outputs, or its error."""

  def outline(value: object) -> object:
    if isinstance(value, list):
      return list(map(outline, value))
    if not isinstance(value, np.ndarray) or (
      known == "values" and value.dtype.kind == "i" and value.size < 100
    ):
      return value
    return value.dtype, {"ranks": value.ndim, "types": None}.get(
      known, value.shape
    )

  key = pickle.dumps([op, known, {k: outline(v) for k, v in arguments.items()}])
  if key not in _INFERRED:
    try:
      with _scratch_graph().as_default():
        _INFERRED[key] = [
          t.shape for t in invoke.outputs(op, arguments, _KNOWLEDGE[known])
        ]
    except invoke.REFUSALS as error:
      _INFERRED[key] = re.split(r" for '\{\{node|\n", str(error))[0]
  return _INFERRED[key]


def _check_shapes(
  op: str,
  arguments: calls.Arguments,
  actual: list[calls.Array],
  outcome: Outcome,
) -> None:
  has_ints = any(array.dtype.kind == "i" for array in calls.arrays(arguments))
  for known in _KNOWLEDGE:
    if known == "values" and not has_ints:
      continue
    inferred = _infer(op, arguments, known)
    if isinstance(inferred, str):
      if known in ("shapes", "values"):
        outcome.refused_in_graph = inferred
      continue
    for index, (shape, value) in enumerate(zip(inferred, actual, strict=True)):
      outcome.knows_shapes |= shape.rank is not None
      if not shape.is_compatible_with(value.shape):
        raise _DefectError(
          "shape-function",
          f"Knowing the inputs' {known}, the shape function says that "
          f"output {index} has "
          f"shape {shape}, but the kernel gives {value.shape}.",
        )


def _check_graph(
  op: str, arguments: calls.Arguments, eager: list[calls.Array]
) -> None:
  """Runs it where nothing else holds its inputs, so that it may reuse their buffers."""
  config = v1.ConfigProto()
  config.graph_options.rewrite_options.disable_meta_optimizer = True
  config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
  feeds = {}

  def convert(array: calls.Array) -> tf.Tensor:
    feeds[placeholder := v1.placeholder(array.dtype, array.shape)] = array
    return tf.raw_ops.DeepCopy(x=placeholder)

  _lay_out(_FIRST)
  with tf.Graph().as_default(), v1.Session(config=config) as session:
    tensors = invoke.outputs(op, arguments, convert)
    try:
      fetched = session.run(tensors, feeds)
    except tf.errors.OpError as error:
      check = (
        "unwritten-output"
        if _BROKEN_OUTPUT.search(error.message)
        else "eager-vs-graph"
      )
      raise _DefectError(
        check, f"It runs eagerly, but fails in a graph: {error.message[-300:]}"
      ) from None
    finally:
      _check_padding()
  found = [
    np.asarray(value, like.dtype)
    for value, like in zip(fetched, eager, strict=True)
  ]
  if _digest(found) != _digest(eager):
    raise _DefectError(
      "eager-vs-graph",
      "Its result in a graph differs from its eager result. It may read an input "
      "after writing an output that shares the buffer, or keep state in its kernel.",
    )


def run(op: str, arguments: calls.Arguments, in_graph: bool) -> Outcome:
  """Makes every check of a call. Running it in a graph is the slow one."""
  op_def, outcome = _tensorflow.op_def(op), Outcome()
  try:
    try:
      first = _eager(op, arguments, _FIRST, outcome)
    except invoke.REFUSALS as error:
      if _BROKEN_OUTPUT.search(str(error)):
        raise _DefectError(
          "unwritten-output", f"It does not set an output: {error}"
        ) from None
      _infer(op, arguments, "shapes")  # This must not crash either.
      return Outcome(
        refusal=re.sub(r"\{\{.*?\}\} ?", "", str(error)).partition("\n")[0][
          :200
        ]
      )
    try:
      _check_repeats(op, arguments, first, outcome)
    except invoke.REFUSALS:
      if not op_def.is_stateful:
        raise _nondeterministic() from None
    if not op_def.HasField("deprecation"):
      _check_shapes(op, arguments, first, outcome)
    has_handles = any(
      isinstance(v, dict)
      for value in arguments.values()
      for v in calls.items(value)
    )
    if not (op_def.is_stateful or has_handles or outcome.handles):
      key = hashlib.sha256(pickle.dumps([op, arguments])).digest()
      result = _digest(first)
      if _RESULTS.setdefault(key, result) != result:
        raise _nondeterministic()
      if (
        in_graph
        and first
        and not (op_def.HasField("deprecation") or outcome.refused_in_graph)
      ):
        _check_graph(op, arguments, first)
  except _DefectError as defect:
    outcome.defect = defect.args
  return outcome


def allowed_ranks(op: str, arguments: calls.Arguments) -> dict[str, list[int]]:
  """Asks the shape function which ranks each input may have, given nothing else."""
  names = [arg.name for arg in _tensorflow.op_def(op).input_arg]
  ranks: dict[str, list[int]] = {name: [] for name in names}
  for name, rank in itertools.product(names, generate.RANKS):
    chosen = list(calls.arrays({name: arguments[name]}))

    def convert(
      array: calls.Array, chosen: list[calls.Array] = chosen, rank: int = rank
    ) -> tf.Tensor:
      return v1.placeholder(
        array.dtype, [None] * rank if any(array is a for a in chosen) else None
      )

    with contextlib.suppress(*invoke.REFUSALS), _scratch_graph().as_default():
      invoke.outputs(op, arguments, convert)
      ranks[name].append(rank)
  return {name: found or list(generate.RANKS) for name, found in ranks.items()}
