"""Runs GPU kernels: for counts on the simulated GPU, and for times on a real one."""

import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._bench import cases, from_graph, gpu, report, timing
from tf_opkit._bench.formula import Formula, UntranslatableError
from tf_opkit._bench.hosts import HOSTS, Backward
from tf_opkit._bench.translation import Translation
from tf_opkit._check.compare.sample import has_gpu
from tf_opkit._simulator import counters, placement
from tf_opkit._toolchain import simulated

# The least elements in all inputs, unless the user gives sizes.
_TO_COUNT, _TO_TIME = 1 << 16, 1 << 23
_Work = Callable[[], Any]


def _gpu_ops(case: cases.Case) -> dict[str, bool]:
  """Returns the custom ops of a call that have GPU kernels, and which have CPU ones."""
  try:
    graph = from_graph.traced(case.sample.call, case.sample.tensors).graph
  except UntranslatableError:
    return {}
  names = {node.op for node in _tensorflow.nodes_of(graph.as_graph_def())}
  return {
    name: _tensorflow.has_kernel(name, "CPU")
    for name in sorted(names)
    if not hasattr(tf.raw_ops, name) and _tensorflow.has_kernel(name, "GPU")
  }


def _work(
  case: cases.Case, formula: Formula, mode: str, backward: Backward | None
) -> _Work:
  """Returns what makes one call. The current device must be the GPU."""
  host = HOSTS["tensorflow"]()
  inputs = list(map(tf.identity, case.sample.tensors))
  backward = backward and host.converted(backward)
  return host.work(host.function(formula), mode, inputs, backward)


def _checked(each: Translation, mode: str, backward: Backward | None) -> _Work:
  """Returns the op's work, once it has given the right result."""
  sample, formula = each.case.sample, each.op("tensorflow")
  assert isinstance(formula, Formula)
  with sample.check("GPU"):
    work = _work(each.case, formula, mode, backward)
    result = work()
    outputs = tf.nest.flatten(result[0] if backward else result, True)
    sample.compare(list(filter(tf.is_tensor, outputs)), sample.expected)
  return work


def _count(
  each: Translation, backward: Backward | None, into: report.Report
) -> None:
  try:
    with placement.allowing_other_types(), counters.collect() as launches:
      _checked(each, "eager", backward)
  except AssertionError as error:
    if not isinstance(cause := error.__cause__, tf.errors.UnimplementedError):
      raise
    into.left_out.append(f"The counts of the GPU kernels. {cause.message}")
  else:
    into.gpu.append(gpu.Counts(each.case.label, gpu.kernels(launches)))


def _waiting(work: _Work) -> None:
  work()
  tf.test.experimental.sync_devices()


def _time(
  each: Translation, backward: Backward | None, seconds: float
) -> report.Row:
  case, works = each.case, [_checked(each, "graph", backward)]
  moved = sum(
    tf.size(x, tf.int64).numpy() * x.dtype.size
    for x in tf.nest.flatten([case.sample.tensors, works[0]()], True)
    if tf.is_tensor(x)
  )
  half = tf.zeros(moved // 8)
  works.append(functools.partial(tf.raw_ops.DeepCopy, x=half))
  if isinstance(reference := each.reference("tensorflow"), Formula):
    works.append(_work(case, reference, "graph", backward))
  waiting = [functools.partial(_waiting, work) for work in works]
  times = timing.for_seconds(waiting, seconds)
  op, copy, *other = map(statistics.median, times)
  passes = report.BOTH if backward else report.FORWARD
  labels = case.index, case.label, "TensorFlow on the GPU", passes, "graph"
  beside: Sequence[Any] = ()
  if other:
    beside = "graph", other[0], timing.ratio(times[0], times[2])
  return report.Row(*labels, op, moved / op, moved / copy, *beside)


def _run(each: Translation, seconds: float, into: report.Report) -> None:
  backward = each.backward if isinstance(each.backward, Backward) else None
  with tf.device("GPU:0"):
    if simulated.is_on():
      return _count(each, backward, into)
    for passes in [None, backward] if backward else [None]:
      into.rows.append(row := _time(each, passes, seconds))
      into.fastest += [row] if row.ratio else []


def examine(
  given: Sequence[cases.Case],
  gradients: bool | None,
  sizes: Sequence[int] | None,
  seconds: float,
  into: report.Report,
) -> bool:
  """Adds any GPU kernels to a report. Returns whether the op can run on the CPU too."""
  kinds = {case.kind: case for case in given}.values()
  ops = {name: x for case in kinds for name, x in _gpu_ops(case).items()}
  if ops and has_gpu():
    if sizes is None:
      least = _TO_COUNT if simulated.is_on() else _TO_TIME
      sizes = [least] if max(x.size for x in given) < least else []
    largest, share = sorted(sizes)[-1:], seconds / 20
    for case, *_ in cases.to_time(given, largest, share, into.left_out):
      _run(Translation(case, {}, gradients), share, into)
  elif ops:
    into.left_out.append(
      f"The GPU kernels of {', '.join(ops)}, as there is no GPU. For counts, give "
      "the sources to `opkit bench`, or call testing.simulate_gpu() first."
    )
  if not all(ops.values()):
    into.left_out.append("Times on the CPU, as the op has only GPU kernels.")
  return all(ops.values())
