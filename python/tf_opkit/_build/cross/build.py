"""Carries out a `CrossPlan`, beside the plan of the library's twin."""

import functools
import json
import os
import pathlib
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tf_opkit import _layout
from tf_opkit._binary import finish, probe, record
from tf_opkit._build import threads
from tf_opkit._build.cache import dependencies, environment, store, tracing
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._build.config import BuildConfig
from tf_opkit._build.cross import comparison, tensorflows, zig
from tf_opkit._build.steps import Steps
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import compiler
from tf_opkit._toolchain.cross import expansion
from tf_opkit._toolchain.cross import plan as cross
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan

_OBJECT = "object.o"


class _Build:
  """One cross-compile.

  zig is linked statically, so what it reads cannot be traced. Instead, each build runs
  its preprocessor, whose output stands for a source and its headers.
  """

  def __init__(
    self, options: BuildOptions, config: BuildConfig, cache: store.Cache
  ) -> None:
    assert config.platform
    self._options = options = cross.options_for(options, config.platform)
    self._config, self._cache, self._platform = config, cache, config.platform
    self._tools = tracing.Tools(cache.stopped, options.root)
    self._plan = cross.CrossPlan(
      config.tensorflow,
      zig.for_platform(config.platform),
      options,
      project=config.project,
      platform=config.platform,
    )
    self._started = time.time_ns()
    texts = self._each(functools.partial(self._expand, x) for x in options.srcs)
    self._texts: dict[str, str] = dict(zip(options.srcs, texts, strict=True))
    self._digests = {k: store.digest(x) for k, x in self._texts.items()}
    self.key = [config, options, zig.VERSION, self._digests]
    self.key += environment.of_processor(options)

  def _each(self, jobs: Iterable[Callable[[], Any]]) -> list[Any]:
    return threads.for_each(
      lambda job: job(), jobs, self._config.threads, self._tools.stop
    )

  def _zig(self, command: Sequence[str]) -> str:
    try:
      return zig.run(self._tools, command)
    except BuildError as error:
      raise BuildError(f"For {self._platform.name}: {error}") from None

  def _expand(self, source: str) -> str:
    return self._zig([*self._plan.compile_for_platform(source), "-E", "-w"])

  def _own_files(self, source: str) -> list[str]:
    found = expansion.files(self._texts[source])
    return sorted(os.path.join(self._options.root, x) for x in found)

  def _unless_unsure(self, source: str) -> Dependencies:
    """Keeps a result from reuse if the preprocessor's output may not stand for it."""

    def has_changed(file: str) -> bool:
      if not os.path.exists(file):  # #line may name anything.
        return False
      status = os.stat(file)
      edited = status.st_ctime_ns + dependencies.tick(status)
      return self._started <= edited and status.st_ctime_ns <= time.time_ns()

    is_unsure = (
      ".incbin" in self._texts[source]
      or any(x.startswith("@") for x in self._options.copts)
      or any(map(has_changed, self._own_files(source)))
    )
    return dependencies.ALWAYS_STALE if is_unsure else {}

  def _object(
    self,
    command: Sequence[str],
    key: object,
    inputs: Callable[[], Dependencies],
  ) -> str:
    def make(folder: pathlib.Path) -> Dependencies:
      self._zig([*command, "-o", str(folder / _OBJECT)])
      return inputs()

    entry = self._cache.entry([zig.VERSION, command, key], make)
    return str(entry.folder / _OBJECT)

  def _compile(self, source: str) -> str:
    return self._object(
      self._plan.compile_for_platform(source),
      [self._digests[source], environment.of_processor(self._options)],
      functools.partial(self._unless_unsure, source),
    )

  def _refuse(self, faults: Iterable[str]) -> None:
    if faults := list(faults):
      title = (
        f"{self._options.name} would not be the same on {self._platform.name}"
      )
      raise BuildError("\n  ".join([f"{title} as it is here:", *faults]))

  def _compare_sources(self, steps: Steps, twin: Plan) -> None:
    here, there = [], []
    for source, text in self._texts.items():
      there += (code := expansion.tokens(text))
      if code and source in self._options.with_op_h:
        command = [*twin.compile(source, None), "-E", "-w"]
        here += expansion.tokens(steps.tools.run(command).stdout)
    if comparison.ALLOW_LONG not in {
      x.partition("=")[0] for x in self._options.defines
    }:
      self._refuse(comparison.narrow_types(there, self._platform))
    self._refuse(comparison.of_declarations(here, there))

  def _twin(
    self, steps: Steps, prober: probe.Probe, linked: pathlib.Path
  ) -> tuple[list[str], finish.Examined]:
    """Returns the twin's object files, and what it says of itself."""
    options = cross.twin_of(self._options)
    plan = Plan(
      self._config.tensorflow, self._host, options, project=self._config.project
    )
    try:
      objects = self._each(
        functools.partial(steps.compile, plan, x) for x in options.srcs
      )
    except BuildError as error:
      raise BuildError(
        f"{error}\nThat is from this machine's compiler. A cross-compile also builds "
        "the sources for this machine, to describe their ops."
      ) from None
    self._compare_sources(steps, plan)
    steps.link(plan, objects, linked)
    examined = finish.examine(
      str(linked), prober, name=options.name, rebuild=self._config.rebuild
    )
    linked.unlink()
    return objects, examined

  @functools.cached_property
  def _host(self) -> compiler.Compiler:
    return compiler.find()

  def _record(self, twin: finish.Examined) -> str:
    files = {
      "described.json": json.dumps(twin.findings.described).encode(),
      "record": record.unsealed(twin.record, self._platform.name),
    }

    def make(folder: pathlib.Path) -> Dependencies:
      for name, data in files.items():
        (folder / name).write_bytes(data)
      command = self._plan.compile_record(str(folder))
      self._zig([*command, "-o", str(folder / _OBJECT)])
      return {}

    key = [zig.VERSION, self._plan.compile_record(""), files, self._our_files]
    return str(self._cache.entry(key, make).folder / _OBJECT)

  @functools.cached_property
  def _our_files(self) -> list[bytes]:
    return [file.read_bytes() for file in cross.FILES]

  def _link(self, objects: list[str], output: pathlib.Path) -> None:
    # The first is for the check that follows the build. It needs no core.
    first_times = [
      lambda: tensorflows.exported(self._platform, self._config.versions),
      lambda: zig.build_runtime(self._tools, self._plan),
    ]
    self._each(first_times)
    objects += [
      self._object(x, self._our_files, dict) for x in self._plan.runtime_parts()
    ]
    with tempfile.TemporaryDirectory() as scratch:
      linked = os.path.join(scratch, output.name)
      self._zig(self._plan.link_for_platform(objects, linked))
      shutil.move(linked, output)
    if self._platform.system == "linux":
      record.complete(str(output))

  def make(self, output: pathlib.Path) -> Dependencies:
    """Builds the library, and returns what it depends on, apart from `key`."""
    options, observer = self._options, self._cache.observer
    sys.stderr.write(
      f"tf_opkit: compiling {options.name} for {self._platform.name}...\n"
    )
    with probe.Probe(self._config.tensorflow) as prober:
      plan = Plan(self._config.tensorflow, self._host, options)
      steps = Steps(self._cache, plan, may_precompile=False)
      steps.tools = self._tools
      (its_objects, twin), *objects = self._each(
        [
          functools.partial(
            self._twin, steps, prober, output.with_name("twin")
          ),
          *(functools.partial(self._compile, x) for x in options.srcs),
        ]
      )
    here, there = (
      [pathlib.Path(x).read_bytes() for x in each]
      for each in (its_objects, objects)
    )
    self._refuse(comparison.of_objects(here, there, twin.findings.described))
    self._link([*objects, self._record(twin)], output)
    files = list(map(str, [*_layout.PACKAGE.rglob("*.py"), *cross.FILES]))
    files += [x for source in options.srcs for x in self._own_files(source)]
    names = [f"{dependencies.READ}{x}" for x in files]
    return dependencies.merge(
      [
        *steps.depends_on,
        *map(self._unless_unsure, options.srcs),
        observer.given,
        {name: observer.observe(name) for name in names},
      ]
    )


def library(
  options: BuildOptions, config: BuildConfig, cache: store.Cache, stem: str
) -> tuple[pathlib.Path, Dependencies]:
  """Returns a library for `config.platform` in the cache, and its dependencies."""
  assert config.platform
  name = stem + config.platform.suffix
  with cache.explaining_errors():
    build = _Build(options, config, cache)
    entry = cache.entry(build.key, lambda folder: build.make(folder / name))
  file = entry.folder / name
  tensorflows.check(file.read_bytes(), config.platform, config.versions)
  return file, entry.depends_on
