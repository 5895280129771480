"""Takes a library from the cache, where it is built if need be."""

import contextlib
import dataclasses
import functools
import os
import pathlib
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tf_opkit import _forks
from tf_opkit._build import cache, environment, facts, orders
from tf_opkit._toolchain import compiler, recipe

_WARNING = "warning.txt"  # In a library's entry, and shown at each use.


class Built(NamedTuple):
  """A library in the cache, and the path of each file that went into it."""

  file: pathlib.Path
  inputs: list[str]


@contextlib.contextmanager
def built(what: recipe.Recipe, order: orders.Order) -> Iterator[Built]:
  """Yields a library in the cache, where it stays for the length of the block.

  If it is there already, no tool is run, and none need be installed.
  """
  what = what.with_helpers()
  if what.cuda is None and not what.gpu_srcs:
    what = dataclasses.replace(what, cuda=False)
  if what.cuda is False:
    order = dataclasses.replace(order, simulated=False)
  elif order.simulated:  # Or a test of the GPU kernel might pass without one.
    what = dataclasses.replace(what, cuda=True)
  key = [order, what, environment.of_processor(what)]
  key += [what.folder or os.getcwd()] if what.linkopts else []  # For the rpath.
  file = re.sub(r"\W(?!so$)", "_", what.file)

  given, may_be_gone = {}, None
  if not compiler.chosen():
    may_be_gone = functools.partial(_goes_with_the_compiler, what)
  else:
    given["compiler"] = cache.digest(environment.of_compiler())
    if what.cuda is not False:
      given["cuda"] = cache.digest(environment.of_cuda())
  store = cache.Cache(cache.BUILDS, facts.Observer(given))

  def make(work: pathlib.Path) -> facts.Facts:
    with _forks.held_off:  # A cached load does without its imports.
      from tf_opkit._build import making

    return making.library(what, order, store, work / file, work / _WARNING)

  with store.in_use():
    with store.explained():
      entry = store.find(key, may_be_gone) or store.entry(key, make)
    if (warning := entry.folder / _WARNING).exists():
      print(f"tf_opkit: {warning.read_text('utf-8')}", file=sys.stderr)
    inputs = [name[1:] for name in entry.facts if name[0] == facts.READ]
    yield Built(entry.folder / file, inputs)


def _goes_with_the_compiler(what: recipe.Recipe, fact: str) -> bool:
  """Whether a fact is about the tools or their headers, and not the user's files."""
  if fact[0] == facts.GIVEN:
    return fact not in facts.UNSURE
  path = pathlib.PurePath(fact[1:])
  users = {*what.roots, *what.include_dirs, what.folder or os.getcwd()} - {"/"}
  return path.is_absolute() and not any(map(path.is_relative_to, users))
