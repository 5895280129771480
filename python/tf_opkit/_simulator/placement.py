"""Keeps a test from passing on the CPU's kernel where it means the simulated GPU's.

device/placement.cc counts each kernel's runs and checks graphs. This checks eager
calls, for which only Python knows whether a device was asked for.
"""

import contextlib
import contextvars
import ctypes
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

from tf_opkit import _patches, _tensorflow, _text
from tf_opkit._patches import Target
from tf_opkit._runtime.opdef import wrappers

_allows_other_types = contextvars.ContextVar("allows", default=False)
_is_watching = False


@functools.cache
def _function(name: str, result: Any) -> Any:
  function = getattr(ctypes.CDLL(None), f"opkit_{name}")
  function.restype = result
  return function


def runs(op: str) -> int:
  """Returns how often a custom op has run on the GPU, or -1 for a built-in op."""
  return int(_function("op_runs", ctypes.c_int64)(op.encode()))


def _execute(name_index: int, execute: Callable[..., Any], *given: Any) -> Any:
  device = (eager := context.context()).device_name
  if "GPU" not in device or not device.startswith("/job:localhost/"):
    return execute(*given)
  before = runs(op := tf.compat.as_str(given[name_index]))
  results = execute(*given)
  if before < 0 or not (op_def := _tensorflow.op_def(op)):
    return results
  eager.executor.wait()
  takes_resource = any(arg.type == tf.resource for arg in op_def.input_arg)
  if runs(op) == before and (takes_resource or not _allows_other_types.get()):
    misplaced = _function("misplaced", ctypes.c_char_p)
    if message := misplaced(op.encode(), takes_resource):
      raise tf.errors.InternalError(None, None, message.decode())
  return results


def watch() -> None:
  """Counts runs, and makes an op that is placed on the GPU run there or raise.

  Call it once, after the device is installed and before any custom op is loaded.
  """
  global _is_watching
  _is_watching = True
  _function("watch_placement", None)()
  _patches.wrap(Target.EXECUTE_FAST, functools.partial(_execute, 1))
  _patches.wrap(Target.EXECUTE, functools.partial(_execute, 2))
  # For speed, our wrappers hold the function itself.
  wrappers._globals["_execute"] = pywrap_tfe.TFE_Py_FastPathExecute


def is_watching() -> bool:
  """Whether `watch` has been called."""
  return _is_watching


@contextlib.contextmanager
def allowing_other_types() -> Iterator[None]:
  """Lets this thread's eager calls go to the CPU if their types have no GPU kernel."""
  token = _allows_other_types.set(True)
  try:
    yield
  finally:
    _allows_other_types.reset(token)


def kernel_runs() -> dict[str, int]:
  """Returns the runs of each custom GPU kernel, by a name such as "Cube (T = half)"."""
  text = _text.decode(_function("kernel_run_counts", ctypes.c_char_p)())
  pairs = (line.split(" ", 1) for line in text.splitlines())
  return {
    name: int(count)
    for count, name in pairs
    if not name.startswith("Fixtures>")  # Those are a test's tools.
  }


def fails(counts: Mapping[str, int]) -> bool:
  """Whether a whole run of GPU tests with those `kernel_runs` must fail."""
  ignored = os.environ.get("OPKIT_GPU_IGNORE", "").replace(",", " ").split()
  return bool(counts) and not any(counts.values()) and "unused" not in ignored


def summary(counts: Mapping[str, int], has_failed: bool) -> str:
  """Says which kernels never ran, given `kernel_runs`."""
  if not counts:
    return "Simulated GPU: no custom GPU kernel was loaded."
  unused = sorted(name for name, count in counts.items() if not count)
  ran = len(counts) - len(unused)
  start = f"Simulated GPU: {ran} of {len(counts)} custom GPU kernels ran."
  lines = [start + " These never ran:" * bool(unused)]
  lines += [f"  {name}" for name in unused]
  if has_failed:
    lines.append(
      "The run fails, as it tested no GPU kernel. Call an op under "
      'tf.device("GPU:0"), which raises an error if the op cannot run there. '
      "OPKIT_GPU_IGNORE=unused lets the run pass. [unused]"
    )
  return "\n".join(lines)
