"""Runs each command of a plan, unless the cache has its output."""

import contextlib
import functools
import os
import pathlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence

from tf_opkit._build import cache, environment, facts, tracing
from tf_opkit._toolchain import (
  compiler,
  errors,
  messages,
  plan,
  precompile,
  recipe,
  simulated,
)

_PRECOMPILED_MEGABYTES = 1000  # In a smaller cache it would crowd out all else.
_OBJECT = "object.o"
_RELOADABLE = pathlib.Path(__file__).with_name("reloadable.cc")

_Work = Callable[[pathlib.Path, compiler.Run], None]


class Steps:
  """The steps of one build. Safe from several threads.

  Attributes:
    depends_on: The facts behind every step so far, done or found or failed.
    tools: Those that are running.
  """

  def __init__(
    self, store: cache.Cache, how: plan.Plan, may_precompile: bool
  ) -> None:
    self._cache, self._observer, host = store, store.observer, how.host
    self.tools = tools = tracing.Tools(store.stopped, how.what.folder)
    self.depends_on: list[facts.Facts] = []
    self._deprecations: list[int] = []
    self._context = [environment.of_compiler(), tracing.SOURCE.read_bytes()]
    command = [*host.command, *tracing.FLAGS, str(tracing.SOURCE)]

    def make_tracer(work: pathlib.Path) -> facts.Facts:
      self._run(tools.run, [*command, "-o", str(work / "tracer.so"), "-ldl"])
      with tracing.trace(tools, work / "tracer.so") as trace:
        trace.run([*command, "-fsyntax-only"])
        found = trace.depends_on(
          store.observer, store.ours, str(tracing.SOURCE)
        )
      return {name: found[name] for name in facts.UNSURE if name in found}

    tracer = store.entry([self._context, command], make_tracer)
    self._tracer = tracer.folder / "tracer.so"
    self._may_precompile = (
      may_precompile
      and not tracer.facts
      and store.megabytes >= _PRECOMPILED_MEGABYTES
    )
    self._has_precompiled = False
    if tracer.facts:
      print(
        f"tf_opkit: nothing is cached, as the files that {host.path} reads cannot "
        "be traced. Set CXX to a compiler that is linked dynamically.",
        file=sys.stderr,
      )

  @contextlib.contextmanager
  def traced(
    self, must_read: str = "", into: facts.Facts | None = None
  ) -> Iterator[compiler.Run]:
    """Yields a way to run tools, and then adds to `depends_on` and to `into`."""
    with tracing.trace(self.tools, self._tracer) as trace:
      try:
        yield trace.run
      finally:
        if not self.tools.stopped.is_set():
          found = trace.depends_on(self._observer, self._cache.ours, must_read)
          self.depends_on.append(found)
          if into is not None:
            into |= found

  def _cached(
    self, key: object, work: _Work, must_read: str = ""
  ) -> cache.Entry:
    def make(folder: pathlib.Path) -> facts.Facts:
      found: facts.Facts = {}
      with self.traced(must_read, found) as run:
        work(folder, run)
      return found

    entry = self._cache.entry([self._context, key], make)
    self.depends_on.append(entry.facts)
    return entry

  def _run(
    self, run: compiler.Run, command: Sequence[str], own: Sequence[str] = ()
  ) -> None:
    result = run(command)
    if result.returncode:
      raise errors.BuildError(messages.of_failure(result.stdout, command, own))
    warnings, count = messages.split_off_deprecations(
      result.stdout, command, own
    )
    sys.stderr.write(warnings)
    self._deprecations.append(count)

  def report(self) -> None:
    """Prints one line for the deprecations of all sources, if they had any."""
    sys.stderr.write(messages.deprecations(sum(self._deprecations)))

  def _precompiled(self, how: plan.Plan) -> str:
    """Returns the folder that precompile.py describes."""

    def work(folder: pathlib.Path, run: compiler.Run) -> None:
      sys.stderr.write("tf_opkit: precompiling TensorFlow's headers, once...\n")
      source, output = folder / "all.h", folder / "all.h.gch"
      source.write_text(precompile.SOURCE, "ascii")
      self._run(run, [*how.precompile(), str(source), "-o", str(output)])
      for name, text in precompile.TWINS.items():
        (twin := folder / name).parent.mkdir(parents=True, exist_ok=True)
        twin.write_text(text, "ascii")
        os.symlink(os.path.relpath(output, twin.parent), f"{twin}.gch")

    self._has_precompiled = True
    key = [how.precompile(), precompile.SOURCE, precompile.TWINS]
    return str(self._cached(key, work).folder)

  def _before_planning(self, how: plan.Plan, source: str) -> None:
    """Notes what the plan looks at for itself, where no tracer sees it."""
    names = [
      facts.READ + source,
      *(facts.SEEN + x for x in how.consults(source)),
    ]
    self.depends_on.append({x: self._observer.observe(x) for x in names})

  def compile(self, how: plan.Plan, source: str) -> str:
    """Returns the object file of a C or C++ source."""
    self._before_planning(how, source)
    precompiled = functools.partial(self._precompiled, how)
    # The command names the precompiled header's entry, and so changes with it.
    command = how.compile(source, precompiled if self._may_precompile else None)

    def work(folder: pathlib.Path, run: compiler.Run) -> None:
      output = ["-o", str(folder / _OBJECT)]
      self._run(run, [*command, *output], how.tensorflow.include_dirs)

    key = [command, how.what.folder, environment.of_processor(how.what)]
    return str(self._cached(key, work, source).folder / _OBJECT)

  def compile_cuda(self, how: plan.Plan, source: str) -> str:
    """Returns the object file of a CUDA source."""
    self._before_planning(how, source)
    job = how.compile_cuda(source)

    def work(folder: pathlib.Path, run: compiler.Run) -> None:
      sys.stderr.write(job.run(str(folder / _OBJECT), run))

    key = [job, how.what.folder, environment.of_cuda()]
    key += environment.of_processor(how.what)
    if job.toolkit.is_simulated:  # The tracer does not see what Python reads.
      key += [file.read_bytes() for file in simulated.code()]
    return str(self._cached(key, work, source).folder / _OBJECT)

  def cuda_stubs(self, how: plan.Plan) -> str:
    """Returns the object file that stands in for CUDA's runtime."""
    assert how.toolkit
    text = simulated.stubs_source(how.toolkit.runtime)

    def work(folder: pathlib.Path, run: compiler.Run) -> None:
      (source := folder / "stubs.c").write_text(text, "ascii")
      self._run(
        run, [*how.compile_stubs(str(source)), "-o", str(folder / _OBJECT)]
      )

    return str(
      self._cached([how.compile_stubs(""), text], work).folder / _OBJECT
    )

  def reloadable(self, how: plan.Plan, objects: Sequence[str]) -> list[str]:
    """Returns what to link, so that a later build can replace the library."""
    text = _RELOADABLE.read_text("ascii")
    symbols = re.findall(r"^INTERCEPT\((\w+)", text, re.MULTILINE)
    archives = [x for x in how.what.linkopts if x.endswith((".a", ".o"))]
    if not archives and not any(
      b"_ZN10tensorflow" in pathlib.Path(x).read_bytes() for x in objects
    ):
      return []
    ours = plan.Plan(
      how.tensorflow, how.host, recipe.Recipe((str(_RELOADABLE),))
    )
    self._may_precompile &= (
      self._has_precompiled
    )  # It would not pay for one file.
    made = self.compile(ours, str(_RELOADABLE))
    return [made, *(f"-Wl,--wrap={symbol}" for symbol in symbols)]

  def _stand_in(self, how: plan.Plan, soname: str) -> str:
    def work(folder: pathlib.Path, run: compiler.Run) -> None:
      self._run(run, [*how.stand_in(soname), "-o", str(folder / soname)])

    return str(self._cached(how.stand_in(soname), work).folder / soname)

  def link(
    self, how: plan.Plan, objects: Sequence[str], output: pathlib.Path
  ) -> None:
    """Links the library."""
    stand_ins = [self._stand_in(how, soname) for soname in how.sonames]
    with self.traced(objects[0]) as run:
      self._run(run, [*how.link(objects, stand_ins), "-o", str(output)])
