"""`benchmark_op`: checks an op against a reference, and times the two in turns."""

import contextlib
import functools
import importlib.util
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_opkit._bench import cases, gpu_runs, jobs, report, timing
from tf_opkit._bench.formula import Formula
from tf_opkit._bench.hosts import HOSTS, Backward
from tf_opkit._bench.jobs import OP, REFERENCE, Timed
from tf_opkit._bench.loops import diagnosis
from tf_opkit._bench.translation import Translation
from tf_opkit._check.compare import children, modes
from tf_opkit._check.compare.sample import Arguments, fail_on
from tf_opkit._check.core import comparison, derivatives, tolerances

SECONDS = 20.0
_FOR_SLOW_MODES = 120  # The least seconds in which they are tried.
_Function = Callable[..., Any]


def _gradient_tolerance(dtype: tf.DType, scale: float) -> tuple[float, float]:
  rtol = tolerances.RELATIVE[dtype].gradient
  return rtol, rtol * scale


def _check_gradient(case: cases.Case) -> None:
  """Raises if finite differences show that the op's gradient is wrong."""
  sample = case.sample
  with sample.check("gradient"):
    derivatives.check(sample.call, sample.tensors, case.size >= cases.SIZES[0])


class _Run:
  """One benchmark, which fills in a report."""

  def __init__(
    self, own_references: Mapping[str, _Function], seconds: float
  ) -> None:
    self.report = report.Report()
    self._own_references, self._seconds = own_references, seconds
    self.deadline = time.monotonic() + seconds
    self._asks: dict[str, Callable[..., Any]] = {}  # By host.
    self._check_gradient = functools.cache(_check_gradient)
    self._copy_seconds = functools.cache(jobs.copy_seconds)

  def leave_out(self, text: str) -> None:
    if text not in self.report.left_out:
      self.report.left_out.append(text)

  def start(
    self, host: str, first: Translation, stack: contextlib.ExitStack
  ) -> None:
    """Starts a host's process, unless the user has given code for it in this one."""
    if isinstance(why_not := first.op(host), str):
      self.leave_out(
        f"{HOSTS[host].title}, as the op cannot run there: {why_not}."
      )
    elif host == "tensorflow" or host in self._own_references:
      self._asks[host] = lambda what, *rest: getattr(jobs, what)(host, *rest)
    else:
      child = children.Child("tf_opkit._bench.child", host)
      self._asks[host] = stack.enter_context(contextlib.closing(child)).ask

  def prepare(self, host: str, first: Translation) -> None:
    """Waits until a host is ready, or drops it."""
    try:
      self._asks[host]("prepare", first.op(host))
    except Exception as error:
      del self._asks[host]
      self.leave_out(f"{HOSTS[host].title}, which cannot load the op: {error}")

  def diagnose(self, each: Translation) -> None:
    """Looks for slow loops, in TensorFlow's eager mode."""
    host, op = jobs.started("tensorflow"), each.op("tensorflow")
    assert isinstance(op, Formula)
    function, tensors = host.function(op), each.case.sample.tensors
    works = [host.work(function, "eager", tensors, None)]
    if isinstance(each.backward, Backward):
      works.append(
        host.work(function, "eager", tensors, host.converted(each.backward))
      )
    self.report.slow_loops = diagnosis.slow_loops(
      works, self._seconds * 0.4, self.leave_out
    )

  @property
  def hosts(self) -> list[str]:
    return list(self._asks)

  def _job(
    self,
    each: Translation,
    host: str,
    backward: Backward | None,
    seconds: float,
    is_first: bool,
  ) -> jobs.Job | None:
    kind = HOSTS[host]
    op, reference, ways = each.op(host), each.reference(host), list(kind.modes)
    if isinstance(op, str):
      self.leave_out(f"{kind.title}, as the op cannot run there: {op}.")
      return None
    for mode in kind.slow_modes if is_first else ():
      if self._seconds >= _FOR_SLOW_MODES:
        ways.append(mode)
      else:
        self.leave_out(
          f"{mode}, which can take a minute to start. Allow {_FOR_SLOW_MODES} seconds."
        )
    sides, ops_ways, in_numpy = {OP: op}, ways, None
    if host == "tensorflow" and any(map(modes.lacks_xla_kernel, each.nodes)):
      self.leave_out(
        "The op under TensorFlow's XLA, for which it has no kernel."
      )
      ops_ways = [x for x in ways if x != "XLA"]
    if isinstance(reference, Formula):
      sides[REFERENCE] = reference
      casts = [x.args[1] for x in reference.steps if x.function == "astype"]
      if "float64" in casts and all(
        x.dtype != "float64" for x in each.case.arrays
      ):
        self.leave_out(
          "The reference in the inputs' own type. It converts them to float64, which "
          "makes it an easier rival."
        )
    elif reference and each.case.reference_is_numpy:
      self.leave_out(
        f"The reference in any framework, as {reference}. It ran in NumPy, which is "
        "an easier rival. Write it with whole arrays, or with TensorFlow."
      )
      in_numpy = (
        each.in_numpy() if host == "tensorflow" and not backward else None
      )
    elif reference:
      self.leave_out(
        f"The reference in {kind.title}, as {reference}. Give one for {host!r}."
      )
    all_ways = {OP: ops_ways, REFERENCE: ways}
    return jobs.Job(
      sides, all_ways, each.case.arrays, backward, seconds, in_numpy
    )

  def _is_sound(
    self, case: cases.Case, where: str, timed: Timed, ops: Sequence[Timed]
  ) -> bool:
    """Raises if the op gave a wrong result. Leaves out a reference that did."""
    wanted = [jobs.spots(comparison.as_array(x)) for x in case.sample.expected]
    outputs, slopes = timed.spots[: len(wanted)], timed.spots[len(wanted) :]
    problem = timed.error
    if timed.spots:
      problem = comparison.difference(
        outputs, wanted, case.sample.tolerance(on_cpu=True)
      )
    if timed.side == OP and not timed.error:
      with case.sample.check(f"{where}, {timed.mode}"):
        fail_on(problem)
    for op in ops if slopes and not problem else ():
      found = op.spots[len(wanted) :]
      if problem := comparison.difference(
        found, slopes, _gradient_tolerance, "in that"
      ):
        self._check_gradient(case.given)
        problem = f"The op's gradient differs from that one. {problem}"
        break
    if problem:
      self.leave_out(f"The {timed.side} in {where}, {timed.mode}. {problem}")
    return not problem

  def _add_rows(
    self,
    case: cases.Case,
    host: str,
    job: jobs.Job,
    found: Sequence[Timed],
    is_largest: bool,
  ) -> None:
    title = HOSTS[host].title
    passes = report.BOTH if job.backward else report.FORWARD
    where, ops, references = f"{title}, {passes}", list[Timed](), list[Timed]()
    for timed in sorted(found, key=lambda x: x.side != OP):
      if self._is_sound(case, where, timed, ops):
        (ops if timed.side == OP else references).append(timed)
    if not ops:
      return
    moved = [*case.arrays, *map(comparison.as_array, case.sample.expected)]
    if job.backward:
      moved += job.backward.weights.values()
      moved += [case.arrays[i] for i in job.backward.sources]
    count = sum(x.nbytes for x in moved)

    def seconds(timed: Timed) -> float:
      return statistics.median(timed.times)

    def row(op: Timed, reference: Timed | None) -> report.Row:
      return report.Row(
        *(case.index, case.label, title, passes, op.mode),
        seconds=seconds(op),
        bytes_per_second=count / seconds(op),
        copy_bytes_per_second=count / self._copy_seconds(count),
        reference_mode=reference.mode if reference else None,
        reference_seconds=seconds(reference) if reference else None,
        ratio=timing.ratio(op.times, reference.times) if reference else None,
      )

    by_mode, best = {x.mode: x for x in references}, min(ops, key=seconds)
    self.report.rows += [row(x, by_mode.pop(x.mode, None)) for x in ops]
    self.report.rows += [row(best, x) for x in by_mode.values()]
    if is_largest and references:
      self.report.fastest.append(row(best, min(references, key=seconds)))

  def time(
    self, each: Translation, later: int, is_first: bool, is_largest: bool
  ) -> None:
    """Times a case in each host, and leaves time for `later` more cases."""
    passes: list[Backward | None] = [None]
    if isinstance(each.backward, Backward):
      passes.append(each.backward)
    elif each.backward:
      self.leave_out(f"The backward pass: {each.backward}")
    work = [
      (host, backward)
      for host, backward in itertools.product(self.hosts, passes)
      if HOSTS[host].has_gradients or not backward
    ]
    for index, (host, backward) in enumerate(work):
      left = self.deadline - time.monotonic()
      if left < 0 and not is_first:
        self.leave_out(f"The rest of {each.case.label}, as the time ran out.")
        return
      # Later cases are smaller, and need less.
      share = max(left, 0) / (len(work) * (1 + later / 2) - index)
      if job := self._job(each, host, backward, share, is_first):
        with each.case.sample.check(HOSTS[host].title):
          found = self._asks[host]("run", job)
        self._add_rows(each.case, host, job, found, is_largest)


def benchmark_op(
  op: _Function,
  samples: Iterable[tuple[Any, ...] | dict[str, Any] | Arguments],
  reference: _Function | Mapping[str, _Function] | None = None,
  *,
  rtol: float | None = None,
  atol: float | None = None,
  gradients: bool | None = None,
  sizes: Sequence[int] | None = None,
  hosts: Sequence[str] | None = None,
  seconds: float = SECONDS,
) -> report.Report:
  """Checks an op against a reference, and then times both on the CPU, in turns.

  GPU kernels are timed on a real GPU, or counted if the process has the simulated one.

  Args:
    op: Calls the op in TensorFlow. A portable op is also run in the other hosts.
    samples: As for `check_op`. Their first axes are resized to give other sizes.
    reference: What you would write without the op, with NumPy or TensorFlow. It is
      translated for each host. Or a dict with that as "tensorflow", and functions
      for "jax" or "torch". Without one, the op is timed beside a copy.
    rtol: The relative tolerance of values. By default it depends on the type.
    atol: Their absolute tolerance, likewise.
    gradients: True requires a gradient, and False skips the backward pass.
    sizes: The numbers of elements to time. With none, the samples are timed as they
      are. By default, a small, a medium and a large size are added where missing.
    hosts: Some of "tensorflow", "jax", "torch" and "onnxruntime". By default, all
      that are installed.
    seconds: About how long to take. The report names what did not fit.

  Returns:
    A report, which prints as tables. See `rows`, `slow_loops`, `as_json` and `as_svg`.

  Raises:
    AssertionError: The op gave a wrong result. The message names the sample.
    ValueError: The op could not be timed at all.
  """
  own: dict[str, Any] = (
    dict(reference)
    if isinstance(reference, Mapping)
    else {"tensorflow": reference}
  )
  if unknown := {*own, *(hosts or ())} - HOSTS.keys():
    raise ValueError(
      f"There is no host {min(unknown)!r}. Use {', '.join(HOSTS)}."
    )
  if "tensorflow" not in own:
    raise ValueError(
      'The references need one for "tensorflow", written with NumPy or TensorFlow.'
    )
  if not 0 < seconds < math.inf or min(sizes or [1]) < 1:
    raise ValueError(
      f"Need seconds and sizes above 0, but got {seconds} and {sizes}."
    )
  if not tf.executing_eagerly():
    raise RuntimeError(
      "Call benchmark_op in eager mode. It makes its own graphs."
    )
  subject = cases.Subject(op, own.pop("tensorflow"), rtol, atol)
  run = _Run(own, seconds)
  with tf.device("CPU:0"), contextlib.ExitStack() as stack:
    given = [cases.Case(subject, *x) for x in enumerate(samples)]
    if not given:
      raise ValueError("benchmark_op needs at least one sample.")
    if not gpu_runs.examine(given, gradients, sizes, seconds, run.report):
      return run.report
    limit, left_out = seconds / 200, run.report.left_out
    kinds = [
      [Translation(x, own, gradients) for x in kind]
      for kind in cases.to_time(given, sizes, limit, left_out)
    ]
    for host in hosts or filter(importlib.util.find_spec, HOSTS):
      run.start(host, kinds[0][0], stack)
    run.diagnose(kinds[0][0])  # Meanwhile, the other hosts start.
    for host in run.hosts:
      run.prepare(host, kinds[0][0])
    # The largest case of each kind matters most.
    queue = sorted(
      ((rank, x) for kind in kinds for rank, x in enumerate(kind)),
      key=lambda x: x[0],
    )
    for index, (rank, each) in enumerate(queue):
      run.time(each, len(queue) - index - 1, not index, not rank)
  if not run.report.rows:
    raise ValueError(" ".join(["Nothing could be timed. Left out:", *left_out]))
  return run.report
