"""`pip install -e`: each import builds what pyproject.toml then says."""

import pathlib
import sys
import types

from tf_opkit import _text
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import BuildError
from tf_opkit._hosts import tensorflow
from tf_opkit._live import sources
from tf_opkit._ship import binaries, settings
from tf_opkit._standalone import wrappers
from tf_opkit._toolchain.options import BuildOptions

if sys.version_info >= (3, 11):
  import tomllib
else:
  import tomli as tomllib


def fill(module: types.ModuleType, root: str) -> None:
  """Builds and loads a module's ops. Users' installed finders call this."""
  file = pathlib.Path(root, "pyproject.toml")
  try:
    build = tomllib.loads(_text.read(file))["tool"]["hatch"]["build"]
    hooks = build.get("targets", {}).get("wheel", {}).get("hooks", {})
    table = (build.get("hooks", {}) | hooks)["opkit"]
    library = settings.libraries(table, file.parent)[module.__name__]
  except (OSError, KeyError, ValueError) as error:
    raise BuildError(
      f"Cannot find {module.__name__} in {file}: {error!r}. Mend that file, or "
      "install the project again."
    ) from None
  if isinstance(library, BuildOptions):
    ops = sources.load(library)
  else:
    config = BuildConfig.for_this_process("import it again", library.portable)
    binaries.run(library, config)
    ops = tensorflow.load_library(library.output)
  wrappers.export(ops, vars(module))
