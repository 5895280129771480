"""`pip install -e`: each import builds what pyproject.toml then says."""

import pathlib
import shutil
import sys
import types
from collections.abc import Iterable

from tf_opkit._build import orders
from tf_opkit._library import picker
from tf_opkit._live import sources
from tf_opkit._runtime import loader
from tf_opkit._ship import binaries, editable_finder, settings
from tf_opkit._toolchain import errors, recipe

REQUIREMENTS = ("tf-opkit", "tomli; python_version < '3.11'")


def write_finder(
  folder: pathlib.Path, distribution: str, root: str, modules: Iterable[str]
) -> None:
  """Writes the files that go into site-packages."""
  name = f"_opkit_editable_{distribution}"
  shutil.copyfile(editable_finder.__file__, folder / f"{name}.py")
  line = f"import {name}; {name}.Finder({root!a}, {list(modules)!a})\n"
  (folder / f"{name}.pth").write_text(line, "ascii")


def fill(module: types.ModuleType, root: str) -> None:
  """Builds and loads a module's ops. Installed finders call this, so it must stay."""
  if sys.version_info >= (3, 11):
    import tomllib
  else:
    import tomli as tomllib

  file = pathlib.Path(root, "pyproject.toml")
  try:
    build = tomllib.loads(file.read_text("utf-8-sig"))["tool"]["hatch"]["build"]
    hooks = build.get("targets", {}).get("wheel", {}).get("hooks", {})
    table = (build.get("hooks", {}) | hooks)["opkit"]
    library = settings.libraries(table, file.parent)[module.__name__]
  except (OSError, KeyError, ValueError) as error:
    raise errors.BuildError(
      f"Cannot find {module.__name__} in {file}: {error!r}. Mend that file, or "
      "install the project again."
    ) from None
  if isinstance(library, recipe.Recipe):
    ops = sources.load(library)
  else:
    order = orders.for_this_process("import it again", library.portable)
    binaries.run(library, order)
    ops = loader.load_library(library.output)
  picker.export(ops, vars(module))
