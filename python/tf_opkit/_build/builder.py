"""Carries out the plan for one library, and does only the work that it must."""

import contextlib
import dataclasses
import functools
import os
import pathlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures

from tf_opkit import _layout
from tf_opkit._build import cache, environment, facts, steps, tracing
from tf_opkit._library import finish, probe
from tf_opkit._toolchain import compiler, cuda, errors, plan, recipe, target

_WARNING = (
  "warning.txt"  # In a library's entry, and shown whenever that is used.
)


@contextlib.contextmanager
def built(what: recipe.Recipe, rebuild: str) -> Iterator[pathlib.Path]:
  """Yields a library in the cache, where it stays for the length of the block.

  Args:
    what: What to build.
    rebuild: How the user can build it for another TensorFlow.
  """
  what = what.with_helpers()
  if what.cuda is None and not what.gpu_srcs:
    what = dataclasses.replace(what, cuda=False)
  builder = _Builder(what, rebuild)
  with builder.cache.in_use():
    with builder.cache.explained():
      folder = builder.library().folder
    if (folder / _WARNING).exists():
      _say((folder / _WARNING).read_text("utf-8"))
    yield folder / builder.file


def _say(text: str) -> None:
  print(f"tf_opkit: {text}", file=sys.stderr)


class _Builder:
  def __init__(self, what: recipe.Recipe, rebuild: str) -> None:
    self._what, self._rebuild = what, rebuild
    self._tensorflow = target.installed()
    self._tools = tracing.Tools()
    self._has_compiler = bool(compiler.chosen())
    given = {"compiler": cache.digest(environment.of_compiler())}
    if what.cuda is not False:
      given["cuda"] = cache.digest(environment.of_cuda())
    self._observer = facts.Observer(given if self._has_compiler else {})
    self.cache = cache.Cache(self._observer, self._tools.stopped)
    self.file = re.sub(r"\W(?!so$)", "_", what.file)

  def library(self) -> cache.Entry:
    """Returns the finished library. If that is cached, it runs no tool."""
    key = [self._tensorflow, self._what, self._rebuild]
    key += environment.of_processor(self._what)
    key += [os.getcwd()] if self._what.linkopts else []  # For the rpath.
    found = self.cache.find(key, None if self._has_compiler else self._is_tools)
    return found or self.cache.entry(key, self._make)

  def _is_tools(self, fact: str) -> bool:
    """Whether a fact may have gone with the compiler, as its headers do."""
    path = pathlib.PurePath(fact[1:])
    users = (*self._what.roots, *self._what.include_dirs, os.getcwd())
    return (fact[0] == facts.GIVEN and fact not in facts.UNSURE) or (
      path.is_absolute()
      and not any(path.is_relative_to(f) for f in users if f != "/")
    )

  def _make(self, work: pathlib.Path) -> facts.Facts:
    host = compiler.find()
    _say(
      f"compiling {self._what.name} for TensorFlow {self._tensorflow.version}..."
    )
    # The probe loads TensorFlow while the compiler works.
    with probe.Probe(self._tensorflow) as waiting:
      doing = steps.Steps(self.cache, self._tools, self._observer, host)
      how, objects = self._compile_cuda(doing, host, work)
      objects += self._each(
        functools.partial(doing.compile, how), how.what.srcs
      )
      doing.report()
      if not objects:
        raise errors.BuildError(
          "Without CUDA there is nothing to compile. List a .cc file."
        )
      doing.link(how, objects, linked := work / "linked.so")
      finish.library(
        str(linked),
        str(work / self.file),
        waiting,
        name=self._what.name,
        rebuild=self._rebuild,
        objcopy="objcopy",
      )
      linked.unlink()
    own_code = [
      f"{facts.READ}{file}"
      for part in ("_build", "_library", "_toolchain")
      for file in (_layout.PACKAGE / part).glob("*.*")
    ]
    return facts.merge(
      [
        *doing.depends_on,
        self._observer.given,
        {name: self._observer.observe(name) for name in own_code},
      ]
    )

  def _compile_cuda(
    self, doing: steps.Steps, host: compiler.Compiler, work: pathlib.Path
  ) -> tuple[plan.Plan, list[str]]:
    """Returns the plan, with CUDA if that is on, and the objects of `gpu_srcs`."""
    how = plan.Plan(self._tensorflow, host, self._what)
    if self._what.cuda is False:
      return how, []
    try:
      with doing.traced() as run:
        toolkit = cuda.choose(self._what.cuda, self._tensorflow, run)
      with_cuda = dataclasses.replace(how, toolkit=toolkit)
      return with_cuda, self._each(
        functools.partial(doing.compile_cuda, with_cuda),
        self._what.gpu_srcs if toolkit else (),
      )
    except cuda.UnsuitableError as error:
      if self._what.cuda:
        raise
      (work / _WARNING).write_text(
        f"{self._what.name} was built without GPU kernels: {error}",
        "utf-8",
        "replace",
      )
      return how, []

  def _each(
    self, step: Callable[[str], str], sources: Sequence[str]
  ) -> list[str]:
    """Does a step for each source, on all cores."""
    with futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
      try:
        jobs = [pool.submit(step, source) for source in sources]
        futures.wait(jobs, return_when=futures.FIRST_EXCEPTION)
        pool.shutdown(cancel_futures=True)
      except BaseException:
        self._tools.stop()
        pool.shutdown(cancel_futures=True)
        raise
    return [job.result() for job in jobs]
