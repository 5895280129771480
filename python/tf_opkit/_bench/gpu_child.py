"""Counts `opkit bench`'s GPU kernels in a process of their own.

The simulated GPU turns off Grappler and slows eager calls, which would spoil the times.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tf_opkit._bench import benchmark, cases, command, gpu_runs, report
from tf_opkit._binary import elf
from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._check.compare import children
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError
from tf_opkit._simulator import build, startup

_Answer = tuple[report.Report, bool] | OpLibraryError


def _count(request: Request, given: Mapping[str, Any]) -> _Answer:
  """Returns the counts and whether the op runs on a CPU, or why there is no call."""
  startup.simulate_gpu()
  counted, tolerances = report.Report(), (given["rtol"], given["atol"])
  choices = given["reference"], given["dtype"], given["shapes"]
  # An op with no CPU kernel still goes to the GPU.
  with tf.device("CPU:0"):
    try:
      op, samples, reference = command.arguments(request, *choices, tolerances)
    except OpLibraryError as error:
      return error
    if isinstance(reference, Mapping):
      reference = reference.get("tensorflow")
    subject = cases.Subject(op, reference, *tolerances)
    found = [cases.Case(subject, *x) for x in enumerate(samples)]
    seconds = given["seconds"] or benchmark.SECONDS
    sizes = given["sizes"] or None
    return counted, gpu_runs.examine(found, None, sizes, seconds, counted)


@contextlib.contextmanager
def _simulated_library(request: Request) -> Iterator[str]:
  """Yields the library as it is built for the simulated GPU, or "" if it cannot be."""
  library = elf.Elf(request.library)
  if library.needs_a_real_gpu and request.options:
    config = BuildConfig.for_this_process(
      "opkit bench", request.options.portable
    )
    config = dataclasses.replace(config, simulated=True)
    with builder.built(request.options, config) as built:
      yield str(built.file)
  else:
    yield request.library if library.is_simulated else ""


def run(request: Request, **given: Any) -> report.Report:
  """Does `command.run`, and adds the counts of any GPU kernels."""
  with _simulated_library(request) as library:
    if not library:
      return command.run(request, **given)
    # Build it here, where the user sees why the command waits.
    with build.library(), contextlib.closing(children.Child(__name__)) as child:
      answer: _Answer = child.ask(
        dataclasses.replace(request, library=library), given
      )
  if isinstance(answer, OpLibraryError):
    raise answer
  counted, has_cpu_kernel = answer
  if not has_cpu_kernel and library == request.library:
    return counted
  timed = command.run(request, **given)
  timed.gpu = counted.gpu
  timed.left_out += [x for x in counted.left_out if x not in timed.left_out]
  return timed


if __name__ == "__main__":
  children.serve(_count)
