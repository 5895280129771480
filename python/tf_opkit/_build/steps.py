"""Runs each command of a plan, unless the cache has its output."""

import contextlib
import dataclasses
import functools
import json
import os
import pathlib
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence

from tf_opkit import _layout, _text
from tf_opkit._build.cache import dependencies, environment, store, tracing
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import (
  commands,
  cuda,
  messages,
  precompile,
  preprocessor,
  simulated,
  streams,
  stripping,
  target,
)
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan

_PRECOMPILED_MEGABYTES = 1000  # The smallest cache that has room for it.
_OBJECT = "object.o"
_RELOADABLE = (
  pathlib.Path(__file__).resolve().parents[1] / "_reload/reloadable.cc"
)
_OVERRIDES = _layout.real_folder("third_party/tensorflow/overrides/assert.h")

_Work = Callable[[pathlib.Path, commands.Run], None]


def _may_call(plan: Plan, objects: Sequence[str], names: Sequence[str]) -> bool:
  """Whether a library may call a function whose name contains any of `names`."""
  if any(x.endswith((".a", ".o")) for x in plan.options.linkopts):
    return True
  contents = (pathlib.Path(x).read_bytes() for x in objects)
  return any(name.encode() in data for data in contents for name in names)


class Steps:
  """The steps of one build. Thread-safe.

  Attributes:
    can_trace: Whether the files that the compiler reads can be known.
    depends_on: The dependencies of every step so far, whether it ran, failed or was
      cached.
    tools: The tools that are running.
  """

  def __init__(
    self, cache: store.Cache, plan: Plan, may_precompile: bool
  ) -> None:
    self._cache, self._observer, host = cache, cache.observer, plan.host
    self.tools = tools = tracing.Tools(cache.stopped, plan.options.root)
    self.depends_on: list[Dependencies] = []
    self._deprecations: list[int] = []
    self._context = [environment.of_compiler(), tracing.SOURCE.read_bytes()]
    command = [*host.command, *tracing.FLAGS, str(tracing.SOURCE)]

    def make_tracer(work: pathlib.Path) -> Dependencies:
      self._run(tools.run, [*command, "-o", str(work / "tracer.so"), "-ldl"])
      with tracing.trace(tools, work / "tracer.so") as trace:
        trace.run([*command, "-fsyntax-only"])
        found = trace.depends_on(
          cache.observer, cache.ours, str(tracing.SOURCE)
        )
      return {
        name: found[name] for name in dependencies.ALWAYS_STALE if name in found
      }

    tracer = cache.entry([self._context, command], make_tracer)
    self._tracer = tracer.folder / "tracer.so"
    self._may_precompile = (
      may_precompile
      and not tracer.depends_on
      and cache.megabytes >= _PRECOMPILED_MEGABYTES
    )
    self._has_precompiled = False
    self.can_trace = not tracer.depends_on

  @contextlib.contextmanager
  def traced(
    self, must_read: str = "", into: Dependencies | None = None
  ) -> Iterator[commands.Run]:
    """Yields a function that runs tools.

    At the end, it adds what the tools read to `depends_on` and to `into`.
    """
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
  ) -> store.Entry:
    def make(folder: pathlib.Path) -> Dependencies:
      found: Dependencies = {}
      with self.traced(must_read, found) as run:
        work(folder, run)
      return found

    entry = self._cache.entry([self._context, key], make)
    self.depends_on.append(entry.depends_on)
    return entry

  def _run(
    self,
    run: commands.Run,
    command: Sequence[str],
    tensorflow_dirs: Sequence[str] = (),
  ) -> None:
    result = run(command)
    if result.returncode:
      raise BuildError(
        messages.of_failure(result.stdout, command, tensorflow_dirs)
      )
    warnings, count = messages.split_off_deprecations(
      result.stdout, command, tensorflow_dirs
    )
    sys.stderr.write(warnings)
    self._deprecations.append(count)

  def report(self) -> None:
    """Prints one line for the deprecations of all sources, if they had any."""
    sys.stderr.write(messages.deprecations(sum(self._deprecations)))

  def _precompiled(self, plan: Plan) -> str:
    """Returns the folder that precompile.py describes."""

    def work(folder: pathlib.Path, run: commands.Run) -> None:
      sys.stderr.write("tf_opkit: precompiling TensorFlow's headers, once...\n")
      source, output = folder / "all.h", folder / "all.h.gch"
      source.write_text(precompile.SOURCE, "ascii")
      command = [*plan.precompile(), str(source), "-o", str(output)]
      # Retry once, as GCC 12 sometimes crashes while it writes the file.
      if run(command).returncode:
        self._run(run, command)
      for name, text in precompile.SHIMS.items():
        (shim := folder / name).parent.mkdir(parents=True, exist_ok=True)
        shim.write_text(text, "ascii")
        os.symlink(os.path.relpath(output, shim.parent), f"{shim}.gch")

    self._has_precompiled = True
    key = [plan.precompile(), precompile.SOURCE, precompile.SHIMS]
    return str(self._cached(key, work).folder)

  def _before_planning(self, plan: Plan, source: str) -> None:
    """Records the files that the plan itself reads, which the tracer cannot see."""
    names = [
      dependencies.READ + source,
      *(dependencies.SEEN + x for x in plan.probed_folders(source)),
    ]
    self.depends_on.append({x: self._observer.observe(x) for x in names})

  def survey(self, plan: Plan, source: str, with_cuda: bool) -> dict[str, bool]:
    """Returns the fields of `includes.Included` for a source, and "gpu"."""
    command = plan.preprocess(source, with_cuda)

    def work(folder: pathlib.Path, run: commands.Run) -> None:
      headers = preprocessor.headers(command, source, run)
      facts = preprocessor.classify(headers)._asdict() | {"gpu": False}
      if with_cuda and facts["op_h"]:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
          facts["gpu"] = preprocessor.declares_gpu_kernels(
            command, source, run, headers, pathlib.Path(scratch)
          )
      (folder / "facts.json").write_text(json.dumps(facts), "ascii")

    key = [
      command,
      source,
      plan.options.root,
      _text.read(preprocessor.__file__),
    ]
    key += environment.of_processor(plan.options)
    entry = self._cached(key, work, source)
    return dict(json.loads((entry.folder / "facts.json").read_bytes()))

  def compile_command(self, plan: Plan, source: str) -> list[str]:
    """Returns `plan.compile`, with the precompiled header if that fits."""
    precompiled = functools.partial(self._precompiled, plan)
    return plan.compile(source, precompiled if self._may_precompile else None)

  def compile(self, plan: Plan, source: str) -> str:
    """Returns the object file of a C or C++ source."""
    self._before_planning(plan, source)
    # The command names the precompiled header's entry, and so changes with it.
    command = self.compile_command(plan, source)

    def work(folder: pathlib.Path, run: commands.Run) -> None:
      output = ["-o", str(folder / _OBJECT)]
      self._run(run, [*command, *output], plan.tensorflow.include_dirs)

    key = [command, plan.options.root, environment.of_processor(plan.options)]
    return str(self._cached(key, work, source).folder / _OBJECT)

  def compile_cuda(self, plan: Plan, source: str) -> str:
    """Returns the object file of a CUDA source."""
    self._before_planning(plan, source)
    job = plan.compile_cuda(source)

    def work(folder: pathlib.Path, run: commands.Run) -> None:
      sys.stderr.write(job.run(str(folder / _OBJECT), run))

    key = [job, plan.options.root, environment.of_cuda()]
    key += environment.of_processor(plan.options)
    if job.toolkit.is_simulated:  # The tracer does not see what Python reads.
      key += [file.read_bytes() for file in simulated.code()]
    return str(self._cached(key, work, source).folder / _OBJECT)

  def cuda_stubs(self, plan: Plan) -> str:
    """Returns the object file that stands in for CUDA's runtime."""
    assert plan.toolkit
    text = simulated.stubs_source(plan.toolkit.runtime)

    def work(folder: pathlib.Path, run: commands.Run) -> None:
      (source := folder / "stubs.c").write_text(text, "ascii")
      self._run(
        run, [*plan.compile_stubs(str(source)), "-o", str(folder / _OBJECT)]
      )

    return str(
      self._cached([plan.compile_stubs(""), text], work).folder / _OBJECT
    )

  def reloadable(self, plan: Plan, objects: Sequence[str]) -> list[str]:
    """Returns what to link, so that a later build can replace the library."""
    text = _text.read(_RELOADABLE)
    symbols = re.findall(r"^INTERCEPT\((\w+)", text, re.MULTILINE)
    if not _may_call(plan, objects, ["_ZN10tensorflow"]):
      return []
    made = self._compile_ours(plan, str(_RELOADABLE))
    return [made, *(f"-Wl,--wrap={symbol}" for symbol in symbols)]

  def streams(self, plan: Plan, objects: Sequence[str]) -> list[str]:
    """Returns what to link, so that the default stream is ordered with an op's."""
    # The kernel launches may be in a static library that -l names.
    links = any(x.startswith("-l") for x in plan.options.linkopts)
    names = [*streams.functions(), *streams.NVIDIA_LIBRARIES]
    if not (links or _may_call(plan, objects, names)):
      return []
    for_any = dataclasses.replace(plan, tensorflow=target.PORTABLE)
    made = [
      self._compile_ours(for_any, x, plan.toolkit) for x in streams.SOURCES
    ]
    if plan.sonames and _may_call(plan, objects, ["_ZN10tensorflow", "TF_"]):
      made.append(self._compile_ours(plan, streams.FOR_TENSORFLOW))
    return [*made, streams.link_flag()]

  def _compile_ours(
    self, plan: Plan, source: str, toolkit: cuda.Toolkit | None = None
  ) -> str:
    """Compiles a source of ours, with none of the user's options."""
    options = BuildOptions((source,), include_dirs=(_OVERRIDES,))
    plan = dataclasses.replace(plan, options=options, toolkit=toolkit)
    # Precompiling the headers is not worthwhile for this one file.
    self._may_precompile &= self._has_precompiled
    return self.compile(plan, source)

  def _stand_in(self, plan: Plan, soname: str) -> str:
    def work(folder: pathlib.Path, run: commands.Run) -> None:
      self._run(run, [*plan.stand_in(soname), "-o", str(folder / soname)])

    return str(self._cached(plan.stand_in(soname), work).folder / soname)

  def link(
    self, plan: Plan, objects: Sequence[str], output: pathlib.Path
  ) -> list[str]:
    """Links the library, and returns the flags with which objcopy is to strip it."""
    stand_ins = [self._stand_in(plan, soname) for soname in plan.sonames]
    command, strip = stripping.split(plan.link(objects, stand_ins))
    with self.traced(objects[0]) as run:
      self._run(run, [*command, "-o", str(output)])
    return strip
