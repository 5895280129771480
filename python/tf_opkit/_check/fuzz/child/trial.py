"""The checks of one call. They run in the executor's process, and may kill it."""

import contextlib
import functools
import hashlib
import itertools
import pickle
import re
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._check.core import comparison, shapes, tolerances
from tf_opkit._check.fuzz import advice
from tf_opkit._check.fuzz.child import (
  datasets,
  devices,
  invoke,
  native,
  outputs,
  races,
)
from tf_opkit._check.fuzz.child.outcomes import (
  CPU_PART,
  Defect,
  DefectError,
  Outcome,
)
from tf_opkit._check.fuzz.inputs import calls, generate

v1 = tf.compat.v1
_BROKEN_OUTPUT = re.compile(
  r"Missing \d+-th output|does not match declared output|didn't produce"
)
_NO_KERNEL = re.compile(
  "Could not find device for node|No registered '.*' OpKernel"
  "|Could not satisfy device specification|Cannot assign a device"
)
_FIRST, _SECOND = native.FIRST, native.SECOND
_SINGLE_THREAD_SIZE = 1000  # No kernel splits so few elements among threads.


def _raise_gpu_defects(error: Exception) -> None:
  """Raises the defects that a GPU's error reports, if there are any."""
  defects = [
    # Like a crash, a hang ends the call.
    Defect(
      x.kind, x.text, "kernel", x.place, x.kind if x.kind == "hang" else ""
    )
    for x in devices.findings_in(error)
    if x.kind != "unsupported"
  ]
  if defects:
    first, *others = defects
    raise DefectError(**vars(first) | {"others": tuple(others)})


def _check_padding(again: Callable[[], object] | None = None) -> None:
  """`again` repeats the call, to learn which line writes to that tensor."""

  def address() -> int:
    assert again
    with contextlib.suppress(*invoke.REFUSALS):
      again()
    return native.last_overrun() if native.overrun() else 0

  if size := native.overrun():
    raise DefectError(
      "out-of-bounds",
      f"It writes outside a tensor of {size} bytes.",
      stack=native.first_write(size, address)
      if again and not devices.is_gpu()
      else (),
    )


def _may_use_threads(arguments: calls.Arguments) -> bool:
  """Smaller calls must repeat bit for bit, and they show any hidden state too."""
  sizes = (array.size for array in calls.arrays(arguments))
  return devices.is_gpu() or any(size > _SINGLE_THREAD_SIZE for size in sizes)


def _are_alike(
  arguments: calls.Arguments, a: list[calls.Array], b: list[calls.Array]
) -> bool:
  if _may_use_threads(arguments):
    return not comparison.difference(a, b, tolerances.repeated)
  return comparison.digest(a) == comparison.digest(b)


def _eager(
  op: str, arguments: calls.Arguments, memory: native.Memory, outcome: Outcome
) -> list[calls.Array]:
  native.lay_out(memory)
  arrays, inputs = [], []

  def convert(array: calls.Array) -> tf.Tensor:
    arrays.append(array)
    inputs.append(invoke.fresh_tensor(array))
    return inputs[-1]

  tensors = []
  try:
    native.watch_kernel(op)
    tensors = invoke.outputs(op, arguments, convert)
    for tensor in tensors:
      if tensor.dtype == tf.variant and not tensor.shape.rank:
        datasets.iterate(tensor)
  except tf.errors.OpError as error:
    _raise_gpu_defects(error)
    raise
  finally:
    # An output can only be the kernel's, though TensorFlow may have folded it.
    outcome.has_run = (
      bool(tensors) or native.kernel_has_run() or not native.sees_kernels
    )
    _check_padding(lambda: invoke.outputs(op, arguments, invoke.fresh_tensor))
  if text := comparison.input_change(arrays, inputs):
    raise DefectError("input-changed", advice.added(op, "input-changed", text))
  outputs.check_usable(tensors)
  outcome.is_idle = (
    bool(tensors)
    and all(0 in tensor.shape for tensor in tensors)
    and not all(array.size for array in arrays)
  )
  outcome.handles = [
    (i, t.dtype.name)
    for i, t in enumerate(tensors)
    if t.dtype in calls.HANDLE_TYPES
  ]
  return list(map(comparison.as_array, tensors))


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
  seen = {_FIRST: comparison.digest(first), _SECOND: comparison.digest(second)}
  if seen[_FIRST] == seen[_SECOND]:
    return
  # Many runs in an irregular order, so that random results do not seem to follow it.
  order = [
    (_FIRST, _SECOND)[turn == "b"] for turn in "baabbbabaaabbaababbbaaba"
  ]
  for index, pair in enumerate(zip(first, second, strict=True)):
    if (found := _unwritten(*pair)) and found[0] in _unwritten(
      run(_FIRST)[index], run(_SECOND)[index]
    ):
      raise DefectError(
        "unwritten-output",
        f"It leaves {len(found)} of the {pair[0].size} elements of output {index} "
        f"unwritten, from element {found[0]}.",
        stack=outputs.first_write(op, arguments, index, pair[0].nbytes),
      )
  for memory in order:
    if comparison.digest(again := run(memory)) != seen[memory]:
      if _tensorflow.op_def(op).is_stateful or _are_alike(
        arguments, again, first
      ):
        return
      raise _nondeterministic(op)
  if comparison.digest(run(_FIRST._replace(body=_SECOND.body))) != seen[_FIRST]:
    raise DefectError(
      "unwritten-output",
      "Its result depends on memory that it never initialised.",
    )
  raise DefectError(
    "out-of-bounds", "Its result depends on the memory outside a tensor."
  )


def _nondeterministic(op: str) -> DefectError:
  check = "nondeterministic"
  text = (
    "Equal calls give different results, but it is not stateful, so TensorFlow may "
    "fold or merge them."
  )
  return DefectError(check, advice.added(op, check, text))


_RESULTS: dict[bytes, bytes] = {}

_VALUES = "known values"  # As known shapes, but small inputs are constants.


@functools.cache
def _scratch_graph() -> tf.Graph:
  return tf.Graph()


_INFERRED: dict[bytes, list[tf.TensorShape] | str] = {}


def _infer(
  op: str, arguments: calls.Arguments, partial: str
) -> list[tf.TensorShape] | str:
  """Returns the shape function's outputs, or its error."""

  shape_of = shapes.PARTIAL.get(partial, tuple)

  def is_constant(array: calls.Array) -> bool:
    return partial == _VALUES and array.size < 100

  def convert(array: calls.Array) -> tf.Tensor:
    if is_constant(array):
      return tf.constant(array)
    return v1.placeholder(array.dtype, shape_of(array.shape))

  def outline(value: object) -> object:
    if isinstance(value, list):
      return list(map(outline, value))
    if not isinstance(value, np.ndarray) or (
      is_constant(value) and value.dtype.kind == "i"
    ):
      return value
    return value.dtype, shape_of(value.shape)

  key = pickle.dumps(
    [op, partial, {k: outline(v) for k, v in arguments.items()}]
  )
  if key not in _INFERRED:
    try:
      with _scratch_graph().as_default(), native.blaming("shape function"):
        _INFERRED[key] = [
          t.shape for t in invoke.outputs(op, arguments, convert)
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
  known, *others = shapes.PARTIAL
  for partial in [known, _VALUES, *others] if has_ints else shapes.PARTIAL:
    inferred = _infer(op, arguments, partial)
    if isinstance(inferred, str):
      if partial not in others:
        outcome.refused_in_graph = inferred
      continue
    outcome.knows_shapes |= any(shape.rank is not None for shape in inferred)
    if text := shapes.mismatch(inferred, actual):
      raise DefectError(
        "shape-function", f"With {partial}, {text}", "shape function"
      )


def _check_graph(
  op: str, arguments: calls.Arguments, eager: list[calls.Array]
) -> None:
  """Runs it where nothing else holds its inputs, so that it may reuse their buffers."""
  config = devices.session_config()
  config.graph_options.rewrite_options.disable_meta_optimizer = True
  config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
  feeds = {}

  def convert(array: calls.Array) -> tf.Tensor:
    feeds[placeholder := v1.placeholder(array.dtype, array.shape)] = array
    return tf.raw_ops.DeepCopy(x=placeholder)

  native.lay_out(_FIRST)
  with tf.Graph().as_default(), v1.Session(config=config) as session:
    with tf.device("CPU:0"):
      tensors = invoke.outputs(op, arguments, convert)
    try:
      # Twice, as eager mode may fold an op that has no input, and hide its state.
      fetched, again = (session.run(tensors, feeds) for _ in range(2))
    except tf.errors.OpError as error:
      _raise_gpu_defects(error)
      check = (
        "unwritten-output"
        if _BROKEN_OUTPUT.search(error.message)
        else "eager-vs-graph"
      )
      raise DefectError(
        check, f"It runs eagerly, but fails in a graph: {error.message[-300:]}"
      ) from None
    finally:
      _check_padding()
  found, second = (
    [np.asarray(x, like.dtype) for x, like in zip(run, eager, strict=True)]
    for run in (fetched, again)
  )
  if not _are_alike(arguments, found, second):
    raise _nondeterministic(op)
  if not _are_alike(arguments, found, eager):
    raise DefectError(
      "eager-vs-graph",
      "Its result in a graph differs from its eager result. It may read an input "
      "after writing an output that shares the buffer, or keep state in its kernel.",
    )


def _check_against_cpu(
  op: str, arguments: calls.Arguments, on_gpu: list[calls.Array]
) -> None:
  if not calls.has_ordinary_floats(arguments):
    return
  try:
    with devices.on_cpu(), native.blaming(CPU_PART):
      on_cpu = _eager(op, arguments, _FIRST, Outcome())
  except (DefectError, *invoke.REFUSALS):  # Only the CPU may validate values.
    return
  # Random inputs may cancel in every element, so that the whole output is rounding.
  tolerance = tolerances.across_devices(
    calls.arrays(arguments), least_scale=0.1
  )
  if text := comparison.difference(on_gpu, on_cpu, tolerance, "on the CPU"):
    raise DefectError("cpu-vs-gpu", text)


def _first(
  op: str, arguments: calls.Arguments, outcome: Outcome
) -> list[calls.Array] | None:
  """Returns the outputs of a call, unless it is refused."""
  try:
    return _eager(op, arguments, _FIRST, outcome)
  except invoke.REFUSALS as error:
    text = re.sub(r"\{\{.*?\}\} ?| ?\[Op:.*", "", str(error))
    if _BROKEN_OUTPUT.search(text):
      raise DefectError(
        "unwritten-output", f"It does not set an output: {text}"
      ) from None
    outcome.refusal = text.partition("\n")[0][:300]
    outcome.has_kernel = not (
      _NO_KERNEL.search(text) or devices.findings_in(error)
    )
    return None


def once(op: str, arguments: calls.Arguments) -> Outcome:
  """Only makes a call, in guarded memory."""
  outcome = Outcome()
  try:
    _first(op, arguments, outcome)
  except DefectError as error:
    outcome.defect = error.defect
  return outcome


def shapes_only(op: str, arguments: calls.Arguments) -> Outcome:
  """Runs the shape function on a call that the kernel refuses. It must not crash."""
  inferred = _infer(op, arguments, shapes.KNOWN)
  return Outcome(
    knows_shapes=isinstance(inferred, str)
    or any(s.rank is not None for s in inferred)
  )


def run(
  op: str, arguments: calls.Arguments, in_graph: bool, compares: bool = False
) -> Outcome:
  """Makes every check of a call. Running it in a graph is the slow one."""
  op_def, outcome = _tensorflow.op_def(op), Outcome()
  try:
    if (first := _first(op, arguments, outcome)) is None:
      outcome.knows_shapes = shapes_only(op, arguments).knows_shapes
      return outcome
    outcome.race = races.find(op, arguments)
    try:
      _check_repeats(op, arguments, first, outcome)
    except invoke.REFUSALS:
      if not op_def.is_stateful:
        raise _nondeterministic(op) from None
    outputs.check_bools(first)
    if not op_def.HasField("deprecation"):
      _check_shapes(op, arguments, first, outcome)
    has_handles = any(
      isinstance(v, dict)
      for value in arguments.values()
      for v in calls.items(value)
    )
    if not (op_def.is_stateful or has_handles or outcome.handles):
      key = hashlib.sha256(pickle.dumps([op, arguments])).digest()
      result = comparison.digest(first)
      if _RESULTS.setdefault(key, result) != result and not _may_use_threads(
        arguments
      ):
        raise _nondeterministic(op)
      if compares:
        _check_against_cpu(op, arguments, first)
      if (
        in_graph
        and first
        and not (op_def.HasField("deprecation") or outcome.refused_in_graph)
      ):
        _check_graph(op, arguments, first)
  except DefectError as error:
    outcome.defect = error.defect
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
      with native.blaming("shape function"):
        invoke.outputs(op, arguments, convert)
      ranks[name].append(rank)
  return {name: found or list(generate.RANKS) for name, found in ranks.items()}
