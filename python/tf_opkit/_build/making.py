"""Carries out the plan for one library, from its sources to its record."""

import dataclasses
import functools
import pathlib
import sys
from collections.abc import Callable, Sequence
from concurrent import futures

from tf_opkit import _layout
from tf_opkit._build import cache, facts, orders, steps
from tf_opkit._library import finish, probe
from tf_opkit._toolchain import compiler, cuda, errors, plan, recipe


def library(
  what: recipe.Recipe,
  order: orders.Order,
  store: cache.Cache,
  output: pathlib.Path,
  warning: pathlib.Path,
) -> facts.Facts:
  """Builds a library, and returns what it depends on.

  Args:
    what: What to build.
    order: For which TensorFlow, and by what means.
    store: Where the results of its steps are kept.
    output: The file to write.
    warning: A file to write, if the library lacks its GPU kernels.
  """
  if order.reloadable and what.portable:
    what = dataclasses.replace(
      what, defines=(*what.defines, "OPKIT_RELOADABLE")
    )
  how = plan.Plan(
    order.tensorflow, compiler.find(), what, project=order.project
  )
  # In one write, as several versions may be built at once.
  sys.stderr.write(
    f"tf_opkit: compiling {what.name} for {how.tensorflow.name}...\n"
  )
  # The probe loads TensorFlow while the compiler works.
  with probe.Probe(how.tensorflow) as waiting:
    doing = steps.Steps(store, how, order.may_precompile)
    each = functools.partial(_each, doing, order.threads)
    try:
      how, objects = _compile_cuda(doing, how, each, order.simulated)
    except cuda.UnsuitableError as error:
      if what.cuda:
        raise
      text = f"{what.name} was built without GPU kernels: {error}"
      warning.write_text(text, "utf-8", "replace")
      objects = []
    objects += each(functools.partial(doing.compile, how), what.srcs)
    doing.report()
    if not objects:
      raise errors.BuildError(
        "Without CUDA there is nothing to compile. List a .cc file."
      )
    if order.simulated:
      objects.append(doing.cuda_stubs(how))
    if order.reloadable and not what.portable:
      objects += doing.reloadable(how, objects)
    doing.link(how, objects, linked := output.with_suffix(".linked"))
    finish.library(
      str(linked),
      str(output),
      waiting,
      name=what.name,
      rebuild=order.rebuild,
      objcopy="objcopy",
    )
    linked.unlink()
  own_code = [
    f"{facts.READ}{file}"
    for part in ("_build", "_library", "_ptx", "_toolchain")
    for file in (_layout.PACKAGE / part).glob("*.*")
  ]
  observed = {name: store.observer.observe(name) for name in own_code}
  return facts.merge([*doing.depends_on, store.observer.given, observed])


def _compile_cuda(
  doing: steps.Steps,
  how: plan.Plan,
  each: Callable[..., list[str]],
  simulated: bool,
) -> tuple[plan.Plan, list[str]]:
  """Returns the plan, with CUDA if that is on, and the objects of `gpu_srcs`."""
  with doing.traced() as run:
    toolkit = cuda.choose(how.what.cuda, how.tensorflow, run, simulated)
  how = dataclasses.replace(how, toolkit=toolkit)
  sources = how.what.gpu_srcs if toolkit else ()
  return how, each(functools.partial(doing.compile_cuda, how), sources)


def _each(
  doing: steps.Steps,
  threads: int,
  step: Callable[[str], str],
  sources: Sequence[str],
) -> list[str]:
  """Does a step for each source, side by side."""
  with futures.ThreadPoolExecutor(threads) as pool:
    try:
      jobs = [pool.submit(step, source) for source in sources]
      futures.wait(jobs, return_when=futures.FIRST_EXCEPTION)
      pool.shutdown(cancel_futures=True)
    except BaseException:
      doing.tools.stop()
      pool.shutdown(cancel_futures=True)
      raise
  return [job.result() for job in jobs]
