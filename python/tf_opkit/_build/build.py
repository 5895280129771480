"""Carries out the plan for one library, from its sources to its record."""

import dataclasses
import pathlib
import sys

from tf_opkit import _layout
from tf_opkit._binary import finish, probe
from tf_opkit._build import threads
from tf_opkit._build.cache import dependencies, store
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._build.config import BuildConfig
from tf_opkit._build.steps import Steps
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import compiler, cuda
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan


def _compile(steps: Steps, plan: Plan, count: int) -> list[str]:
  """Returns the objects of all sources, or raises the first error at once."""
  failures: list[BuildError] = []

  def compile_one(source: str) -> str:
    try:
      step = steps.compile if source in for_host else steps.compile_cuda
      return step(plan, source)
    except BuildError as error:
      # After an unsuitable nvcc, the build may go on without CUDA.
      if not isinstance(error, cuda.UnsuitableError):
        failures.append(error)
        steps.tools.stop()
      raise

  # nvcc can take minutes, so it comes last.
  for_host = plan.options.host_srcs(bool(plan.toolkit))
  sources = [*for_host, *(plan.options.gpu_srcs if plan.toolkit else ())]
  try:
    return threads.for_each(compile_one, sources, count, steps.tools.stop)
  except (KeyboardInterrupt, OSError):  # Also from a tool that was stopped.
    if failures:
      raise failures[0] from None
    raise


def library(
  options: BuildOptions,
  config: BuildConfig,
  cache: store.Cache,
  output: pathlib.Path,
  warning: pathlib.Path,
) -> Dependencies:
  """Builds a library, and returns what it depends on.

  Args:
    options: What to build.
    config: Which TensorFlow to build for, and how.
    cache: Where the results of its steps are kept.
    output: The file to write.
    warning: A file to write, if the library lacks its GPU kernels.
  """
  if config.reloadable and options.portable:
    options = dataclasses.replace(
      options, defines=(*options.defines, "OPKIT_RELOADABLE")
    )
  plan = Plan(
    config.tensorflow, compiler.find(), options, project=config.project
  )
  # Use a single write, as builds for several versions may print at once.
  sys.stderr.write(
    f"tf_opkit: compiling {options.name} for {plan.tensorflow.name}...\n"
  )
  # The probe loads TensorFlow while the compiler works.
  with probe.Probe(plan.tensorflow) as waiting:
    steps = Steps(cache, plan, config.may_precompile)
    if not steps.can_trace:
      print(
        f"tf_opkit: nothing is cached, as the files that {plan.host.path} reads "
        "cannot be traced. Set CXX to a compiler that is linked dynamically.",
        file=sys.stderr,
      )

    try:
      with steps.traced() as run:
        toolkit = cuda.choose(
          options.cuda, plan.tensorflow, run, config.simulated
        )
      with_cuda = dataclasses.replace(plan, toolkit=toolkit)
      wanted = cuda.release_of(plan.tensorflow)
      if toolkit and toolkit.release != wanted and not options.cuda:
        # Compile the CUDA sources first. If nvcc proves unsuitable, C++ errors that
        # occur only in a CUDA build must not fail the build.
        only_gpu = dataclasses.replace(options, srcs=())
        _compile(
          steps,
          dataclasses.replace(with_cuda, options=only_gpu),
          config.threads,
        )
      objects = _compile(steps, with_cuda, config.threads)
      plan = with_cuda
    except cuda.UnsuitableError as error:
      if options.cuda:
        raise
      text = f"{options.name} was built without GPU kernels: {error}"
      warning.write_text(text, "utf-8", "replace")
      objects = _compile(steps, plan, config.threads)
    steps.report()
    if not objects:
      raise BuildError(
        "Without CUDA there is nothing to compile. List a .cc file."
      )
    ours = steps.streams(plan, objects) if plan.toolkit else []
    if config.simulated:
      ours.append(steps.cuda_stubs(plan))
    if config.reloadable and not options.portable:
      ours += steps.reloadable(plan, objects)
    linked = output.with_suffix(".linked")
    strip = steps.link(plan, objects + ours, linked)
    finish.library(
      str(linked),
      str(output),
      waiting,
      name=options.name,
      rebuild=config.rebuild,
      objcopy="objcopy",
      strip=strip,
      if_without_nvcc="List it in gpu_srcs too."
      if plan.toolkit or not options.gpu_srcs
      else "",
    )
    linked.unlink()
  own_code = [f"{dependencies.READ}{x}" for x in _layout.PACKAGE.rglob("*.py")]
  observed = {name: cache.observer.observe(name) for name in own_code}
  return dependencies.merge([*steps.depends_on, cache.observer.given, observed])
