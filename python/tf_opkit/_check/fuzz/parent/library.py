"""Checks a library's ops in parallel, and passes handles from op to op."""

import collections
import dataclasses
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2

from tf_opkit._binary import elf
from tf_opkit._build import threads
from tf_opkit._check.fuzz import report
from tf_opkit._check.fuzz.child import features, native, user_code
from tf_opkit._check.fuzz.inputs import calls, mutate, signature
from tf_opkit._check.fuzz.parent import (
  campaign,
  executor,
  merging,
  prober,
  processes,
  symbols,
)
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loader, registry, tensorflow

_MAX_STEPS = 3  # Setup calls on a handle before an op gets it.
_MAX_WORKERS = 8
_NO_GPU = (
  "its GPU kernel, as there is no GPU. For the simulated one, check the sources, CUDA "
  "ones included, or build with --config=simulated_gpu."
)
_Handles = dict[tf.DType, list[calls.Arguments]]

# A worker's function. It is inherited through fork, as it cannot be pickled.
_job: Callable[[str], campaign.Result]


def _work(name: str) -> campaign.Result:
  return _job(name)


def _start_worker(parent: int) -> None:
  processes.end_with(parent)
  signal.signal(signal.SIGINT, signal.SIG_IGN)
  signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _learn_handles(
  op: signature.Signature, done: campaign.Result, handles: _Handles
) -> None:
  """Keeps the handles that an op made, and those that it may have set up."""
  if (seed := done.seed) is None:
    return
  given = {
    name: value for name, value in seed.items() if isinstance(value, dict)
  }
  if any("copies" in recipe for recipe in given.values()):
    return
  for index, name in done.handles:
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
    if len(steps) <= (1 if op.outputs else _MAX_STEPS):
      handles[tf.resource].append(recipe | {"then": steps})


def _ops(request: Request) -> tuple[list[str], list[signature.Signature]]:
  """Returns the names to report on, and the ops to run for that."""
  names, docs = list(request.ops), {}
  if request.library:
    registered = loader.contents_of(tensorflow.load_library(request.library))
    declared = op_def_pb2.OpList.FromString(registered.op_list).op
    docs = {op.name: f"{op.summary} {op.description}" for op in declared}
    names = list(
      dict.fromkeys(
        [*registered.ops, *(kernel.op for kernel in registered.kernels)]
      )
    )
  for name in request.ops:
    if name not in names:
      raise OpLibraryError(
        f"The library has no op {name}. It has: {', '.join(names)}."
      )
  shown = list(dict.fromkeys(request.ops or names))
  ops = [
    signature.Signature(x, docs.get(x, ""))
    for x in names
    if registry.op_exists(x)
  ]
  needs_handles = request.only_call is None and any(
    op.handle_types(op.inputs) for op in ops if op.name in shown
  )
  return shown, [
    op
    for op in ops
    if op.name in shown
    or (needs_handles and op.handle_types(op.inputs + op.outputs))
  ]


class _Check:
  """The campaigns of one library."""

  def __init__(self, request: Request, folder: str) -> None:
    self._request, self._folder = request, folder
    self.shown, ops = _ops(request)
    self._ops = {op.name: op for op in ops}
    self.code = symbols.Symbols(request.library)
    constants = (
      elf.Elf(request.library).section(".rodata") if request.library else b""
    )
    self._words = mutate.words_in(constants)
    self._handles: _Handles = {dtype: [] for dtype in calls.HANDLE_TYPES}
    self.results: dict[str, campaign.Result] = {}
    child = executor.Executor(request, folder, self.code)
    try:
      self._samples = child.run(user_code.read_samples, request, seconds=120)
      self.warnings = [
        report.Finding(name, *found)
        for name in self.shown
        if name in self._ops
        for found in child.run(features.missing, request, name, seconds=60)
        if found[1] not in request.ignore
      ]
    except executor.DiedError as death:
      raise OpLibraryError(
        f"The imports or samples do not work. {death}"
      ) from None
    finally:
      child.stop()
    self.guarded = child.guarded

  def run(self) -> None:
    """Runs makers of handles, then ops that may set one up, then those that read it."""
    takers = [op for op in self._ops.values() if op.handle_types(op.inputs)]
    setters = [op for op in takers if not op.outputs]
    readers = [op for op in takers if op.outputs]
    self._in_parallel([op for op in self._ops.values() if op not in takers])
    # Each gets further turns if it needs a handle that a later one has prepared.
    for op in setters * 2 + readers * 2 + setters:
      if self._is_due(op):
        self._record(op.name, self._campaign(op.name, is_quick_pass=True))
    self._in_parallel(list(filter(self._is_due, takers)))
    if self._request.progress:
      print("\r\033[K", end="", file=sys.stderr, flush=True)

  def _is_due(self, op: signature.Signature) -> bool:
    done = self.results.get(op.name)
    return not done or done.row.status == "not exercised"

  def _campaign(
    self, name: str, is_quick_pass: bool = False
  ) -> campaign.Result:
    op, samples = self._ops[name], self._samples.get(name, ())
    on_cpu = self._run(op, self._request, samples, is_quick_pass)
    if not (for_gpu := signature.Signature(name, op.docs, "GPU")).own_kernels():
      return on_cpu
    if not self._request.gpu:
      return merging.with_skipped(on_cpu, _NO_GPU)
    has_cpu, has_errors = bool(op.own_kernels()), on_cpu.row.status == "failed"
    request = dataclasses.replace(
      self._request, device="GPU", compares=has_cpu and not has_errors
    )
    seeds = () if request.only_call is not None else on_cpu.seeds
    on_gpu = self._run(for_gpu, request, [*samples, *seeds], is_quick_pass)
    if has_errors:
      on_gpu = merging.with_skipped(
        on_gpu, "the comparison, as the CPU kernel fails."
      )
    return merging.merged(on_cpu, on_gpu) if has_cpu else on_gpu

  def _run(
    self,
    op: signature.Signature,
    request: Request,
    samples: Sequence[calls.Arguments],
    is_quick_pass: bool,
  ) -> campaign.Result:
    child = executor.Executor(request, self._folder, self.code)
    try:
      probe = prober.Prober(op, request, child, self.code)
      return campaign.Campaign(probe).run(
        samples, self._handles, self._words, is_quick_pass
      )
    except OpLibraryError as error:
      return campaign.Result(report.Op(op.name, "not exercised", str(error)))
    finally:
      child.stop()

  def _in_parallel(self, ops: Sequence[signature.Signature]) -> None:
    global _job
    if not ops:
      return
    _job = self._campaign
    pool = futures.ProcessPoolExecutor(
      min(threads.cores(), len(ops), _MAX_WORKERS),
      multiprocessing.get_context("fork"),
      _start_worker,
      (os.getpid(),),
    )
    # No `with`: after a signal it would wait for the ops.
    for name, job in [(op.name, pool.submit(_work, op.name)) for op in ops]:
      self._show(name)
      try:
        result = job.result()
      except Exception as error:
        # Whatever one op causes, the others are reported.
        reason = f"The checker failed: {error!r}"
        result = campaign.Result(report.Op(name, "not exercised", reason))
      self._record(name, result)
    pool.shutdown()

  def _record(self, name: str, result: campaign.Result) -> None:
    self.results[name] = result
    _learn_handles(self._ops[name], result, self._handles)
    self._show(name)

  def _show(self, name: str) -> None:
    if self._request.progress:
      text = f"[{len(self.results)}/{len(self._ops)}] {name}"
      print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def _skipped(done: _Check, unguarded: str, has_lines: bool) -> Iterable[str]:
  if not done.guarded:
    why = unguarded or "The system refused the address space."
    yield f"memory was NOT guarded, and crashes have no place. {why}"
  if not done.code.is_instrumented:
    yield "branches were not followed, nor lines counted. Give the sources for that."
    return
  if not has_lines:
    yield "lines were not counted. That needs debug information, and binutils."
  if not native.sees_accesses():
    yield "races within a ParallelFor. That needs GCC 11 or clang, without --asan."


def check(request: Request, folder: str, unguarded: str) -> report.Report:
  """Returns the report. `unguarded` says why the guard is absent, if it is."""
  done = _Check(request, folder)
  done.run()
  rows, blocks = [], set[int]()
  findings = collections.defaultdict(list)
  for warning in done.warnings:
    findings[warning.op].append(warning)
  for name in done.shown:
    reason = "The library has only its kernels, and nothing here declares it."
    result = done.results.get(name) or campaign.Result(
      report.Op(name, "not exercised", reason)
    )
    row = result.row
    if result.blocks:
      lines, reached = done.code.lines(set(result.blocks))
      row = dataclasses.replace(
        row, lines=len(lines), lines_reached=len(reached)
      )
    rows.append(row)
    findings[name] += result.findings
    blocks |= result.blocks
  return report.Report(
    request.library,
    request.seed,
    done.guarded,
    rows,
    [finding for name in done.shown for finding in findings[name]],
    list(
      _skipped(done, unguarded, not blocks or any(row.lines for row in rows))
    ),
    done.code.unreached(blocks, whole=not request.ops) if blocks else {},
    request.gpu if any("GPU" in row.devices for row in rows) else "",
  )
