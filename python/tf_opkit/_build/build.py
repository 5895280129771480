"""Carries out the plan for one library, from its sources to its record."""

import dataclasses
import functools
import pathlib
import sys
from collections.abc import Callable, Sequence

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
    config: For which TensorFlow, and by what means.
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
  # In one write, as several versions may be built at once.
  sys.stderr.write(
    f"tf_opkit: compiling {options.name} for {plan.tensorflow.name}...\n"
  )
  # The probe loads TensorFlow while the compiler works.
  with probe.Probe(plan.tensorflow) as waiting:
    steps = Steps(cache, plan, config.may_precompile)

    def each(
      step: Callable[[Plan, str], str], plan: Plan, sources: Sequence[str]
    ) -> list[str]:
      work = functools.partial(step, plan)
      return threads.for_each(work, sources, config.threads, steps.tools.stop)

    try:
      with steps.traced() as run:
        toolkit = cuda.choose(
          options.cuda, plan.tensorflow, run, config.simulated
        )
      with_cuda = dataclasses.replace(plan, toolkit=toolkit)
      objects = each(
        steps.compile_cuda, with_cuda, options.gpu_srcs if toolkit else ()
      )
      plan = with_cuda
    except cuda.UnsuitableError as error:
      if options.cuda:
        raise
      text = f"{options.name} was built without GPU kernels: {error}"
      warning.write_text(text, "utf-8", "replace")
      objects = []
    objects += each(steps.compile, plan, options.host_srcs(bool(plan.toolkit)))
    steps.report()
    if not objects:
      raise BuildError(
        "Without CUDA there is nothing to compile. List a .cc file."
      )
    if config.simulated:
      objects.append(steps.cuda_stubs(plan))
    if config.reloadable and not options.portable:
      objects += steps.reloadable(plan, objects)
    steps.link(plan, objects, linked := output.with_suffix(".linked"))
    finish.library(
      str(linked),
      str(output),
      waiting,
      name=options.name,
      rebuild=config.rebuild,
      objcopy="objcopy",
    )
    linked.unlink()
  own_code = [f"{dependencies.READ}{x}" for x in _layout.PACKAGE.rglob("*.py")]
  observed = {name: cache.observer.observe(name) for name in own_code}
  return dependencies.merge([*steps.depends_on, cache.observer.given, observed])
