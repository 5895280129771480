"""Finds the op libraries that a folder's scripts build."""

import pathlib
import re
from collections.abc import Iterator

from tf_opkit._port import tree as trees
from tf_opkit._port.scripts import commands, make, shell
from tf_opkit._port.source import Source
from tf_opkit._toolchain import options


def _is_built_otherwise(script: Source, tree: trees.Tree) -> bool:
  names = (*trees.BUILD_NAMES, "pyproject.toml")
  return any(
    folder / name in tree.sources
    for folder in script.path.parents
    for name in names
  )


def _products(tree: trees.Tree) -> Iterator[tuple[str, commands.Product]]:
  for read, scripts in [
    (make.read, tree.named(trees.MAKE_NAMES)),
    (shell.read, tree.with_suffix((".bash", ".sh"))),
  ]:
    for script in scripts:
      if _is_built_otherwise(script, tree):
        continue
      # A script may be meant to run from the library's root, not from its own folder.
      tries = [
        list(commands.products(read(script.text, folder), script, tree.root))
        for folder in dict.fromkeys([script.path.parent, tree.root])
      ]
      yield from max(tries, key=lambda x: any(y.sources for _, y in x))


def _is_for_tensorflow(library: commands.Product, tree: trees.Tree) -> bool:
  files = [tree.sources.get(pathlib.Path(x)) for x in library.sources]
  if library.missing or not files:
    files.append(library.script)
  return any(x and "tensorflow" in x.text for x in files)


def _rank(library: commands.Product) -> tuple[bool, int]:
  return not library.missing, len(library.sources)


def differences(library: commands.Product, tree: trees.Tree) -> Iterator[str]:
  """Yields warnings where the settings may build different code than the script."""
  for flag in dict.fromkeys(library.left_out):
    yield f"pyproject.toml lacks this library's `{flag}`. Add it to its copts."
  headers = [x.text for x in tree.with_suffix(options.HEADER_SUFFIXES)]
  for define in library.settings.get("defines", []):
    name = re.compile(rf"\b{re.escape(re.split('[=(]', define)[0])}\b")
    for path, defines in library.defines_of:
      source = tree.sources.get(pathlib.Path(path))
      texts = [source.text if source else "", *headers]
      if define not in defines and any(map(name.search, texts)):
        yield (
          f"pyproject.toml gives -D{define} to every source, but this compiles "
          f"{pathlib.Path(path).name} without it. Define it only in the sources "
          "that need it."
        )
        break


def find(tree: trees.Tree) -> dict[pathlib.Path, commands.Product]:
  """Returns the libraries whose sources are known, and reports the others.

  If a library is built in two ways, such as with and without CUDA, the way with more
  sources wins.
  """
  products = list(_products(tree))
  objects = {path: x for path, x in products if not path.endswith(".so")}
  ways: dict[pathlib.Path, list[commands.Product]] = {}
  for path, library in products:
    if path.endswith(".so"):
      commands.link(library, objects)
      if _is_for_tensorflow(library, tree):
        ways.setdefault(pathlib.Path(path), []).append(library)
  found = {}
  for output, each in ways.items():
    library = max(each, key=_rank)
    if library.sources and not (
      library.missing or commands.UNKNOWN in output.name
    ):
      found[output] = library
    else:
      missing = [x for x in library.missing if commands.UNKNOWN not in x]
      cause = f", as it needs {missing[0]}" if missing else ""
      library.script.report_unfixed(
        library.offset,
        f"Cannot tell the sources of this library{cause}. List them in "
        "pyproject.toml, or give them to `opkit build`.",
      )
  return found
