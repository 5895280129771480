"""Returns a library from the cache, and builds it first on a miss."""

import contextlib
import dataclasses
import functools
import json
import os
import pathlib
import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tf_opkit import _forks, _text
from tf_opkit._build.cache import dependencies, environment, store
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._build.config import BuildConfig
from tf_opkit._toolchain import compiler, target
from tf_opkit._toolchain.options import BuildOptions

_SURVEY = "survey.json"
_WARNING = "warning.txt"  # In a library's entry, and shown at each use.


class Built(NamedTuple):
  """A library in the cache, and the path of each file that went into it."""

  file: pathlib.Path
  inputs: list[str]


def open_cache() -> store.Cache:
  """Returns the cache of builds."""
  given = {}
  if compiler.chosen():
    given["compiler"] = store.digest(environment.of_compiler())
  return store.Cache(store.BUILDS, dependencies.Observer(given))


def _entry(
  cache: store.Cache,
  options: BuildOptions,
  key: object,
  make: Callable[[pathlib.Path], Dependencies],
) -> store.Entry:
  may_be_missing = None
  if not cache.observer.given:  # There is no compiler.
    may_be_missing = functools.partial(_is_toolchain_dependency, options)
  with cache.explaining_errors():
    found = cache.find(key, may_be_missing)
    # A library and its survey depend on mostly the same files, so check those only
    # once.
    cache.observer.just_seen = found.depends_on if found else {}
    return found or cache.entry(key, make)


def _surveyed(options: BuildOptions, cache: store.Cache) -> BuildOptions:
  if options.portable is not None:
    return options

  def make(work: pathlib.Path) -> Dependencies:
    with _forks.held_off:
      from tf_opkit._build import survey

    fields, depends_on = survey.run(options, cache)
    (work / _SURVEY).write_text(json.dumps(fields), "ascii")
    return depends_on

  whole = options.with_our_headers()
  entry = _entry(cache, whole, [whole, environment.of_processor(whole)], make)
  fields = json.loads((entry.folder / _SURVEY).read_bytes())
  return dataclasses.replace(
    options,
    portable=fields.pop("portable"),
    **{name: tuple(sources) for name, sources in fields.items()},  # type: ignore[arg-type]
  )


def surveyed(options: BuildOptions) -> BuildOptions:
  """Returns the options, completed from what the sources include and declare."""
  with (cache := open_cache()).in_use():
    return _surveyed(options, cache)


@contextlib.contextmanager
def built(options: BuildOptions, config: BuildConfig) -> Iterator[Built]:
  """Yields a library in the cache, where it stays for the length of the block.

  On a cache hit, no tool is run, and none needs to be installed. Portable sources are
  built independently of TensorFlow, whichever version `config` names.
  """
  with (cache := open_cache()).in_use():
    yield _built(_surveyed(options, cache), config, cache)


def _built(
  options: BuildOptions, config: BuildConfig, cache: store.Cache
) -> Built:
  options = options.with_our_headers()
  if options.portable:
    config = dataclasses.replace(config, tensorflow=target.PORTABLE)
  file = re.sub(r"\W(?!so$)", "_", options.file)
  if config.platform:
    with _forks.held_off:
      from tf_opkit._build.cross import build as cross

    stem = file.removesuffix(".so")
    return _with_inputs(*cross.library(options, config, cache, stem))
  if options.cuda is None and not options.gpu_srcs:
    options = dataclasses.replace(options, cuda=False)
  if options.cuda is False:
    config = dataclasses.replace(config, simulated=False)
  elif config.simulated:  # Otherwise a GPU test might pass with no GPU kernel.
    options = dataclasses.replace(options, cuda=True)
  key = [config, options, environment.of_processor(options)]
  if options.linkopts:  # For the rpath.
    key.append(options.root or os.getcwd())
  if cache.observer.given and options.cuda is not False:
    cache.observer.give("cuda", store.digest(environment.of_cuda()))

  def make(work: pathlib.Path) -> Dependencies:
    with _forks.held_off:  # Imported here to keep cache hits fast.
      from tf_opkit._build import build

    return build.library(options, config, cache, work / file, work / _WARNING)

  entry = _entry(cache, options, key, make)
  if (warning := entry.folder / _WARNING).exists():
    print(f"tf_opkit: {_text.read(warning)}", file=sys.stderr)
  return _with_inputs(entry.folder / file, entry.depends_on)


def _with_inputs(file: pathlib.Path, depends_on: Dependencies) -> Built:
  return Built(file, [x[1:] for x in depends_on if x[0] == dependencies.READ])


def _is_toolchain_dependency(options: BuildOptions, name: str) -> bool:
  """Whether a dependency is on the tools or their headers, and not the user's files."""
  if name[0] == dependencies.GIVEN:
    return name not in dependencies.ALWAYS_STALE
  path = pathlib.PurePath(name[1:])
  users = {
    *options.quote_dirs,
    *options.include_dirs,
    options.root or os.getcwd(),
  } - {"/"}
  return path.is_absolute() and not any(map(path.is_relative_to, users))
