"""`pip install -e`: each import builds the library that pyproject.toml describes."""

import contextlib
import functools
import pathlib
import sys
import types
from collections.abc import Iterator

from tf_opkit import _text
from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import BuildError
from tf_opkit._load import debugging, onnxruntime, other_hosts
from tf_opkit._runtime.portable import functions
from tf_opkit._runtime.wheel import deferring
from tf_opkit._ship import binaries, settings
from tf_opkit._toolchain import target
from tf_opkit._toolchain.options import BuildOptions

if sys.version_info >= (3, 11):
  import tomllib
else:
  import tomli as tomllib


def _library(name: str, root: str) -> settings.Library:
  file = pathlib.Path(root, "pyproject.toml")
  try:
    build = tomllib.loads(_text.read(file))["tool"]["hatch"]["build"]
    hooks = build.get("targets", {}).get("wheel", {}).get("hooks", {})
    table = (build.get("hooks", {}) | hooks)["opkit"]
    library = settings.libraries(table, file.parent)[name]
  except (OSError, KeyError, ValueError) as error:
    raise BuildError(
      f"Cannot find {name} in {file}: {error!r}. Fix that file, or "
      "install the project again."
    ) from None
  return settings.surveyed(library)


def _config(library: settings.Library) -> BuildConfig:
  return BuildConfig.for_this_process("import it again", library.portable)


def _fill_for_tensorflow(
  module: types.ModuleType, library: settings.Library
) -> None:
  target.import_tensorflow()
  from tf_opkit._load import tensorflow
  from tf_opkit._reload import sources
  from tf_opkit._runtime.opdef import wrappers

  if isinstance(library, BuildOptions):
    ops = sources.load(library)
  else:
    binaries.run(library, _config(library))
    ops = tensorflow.load_library(library.output)
  wrappers.export(ops, vars(module))


def fill(module: types.ModuleType, root: str) -> None:
  """Builds and loads a module's ops. Users' installed finders call this."""
  library = _library(module.__name__, root)
  module.__path__ = []  # Makes it a package, which can have submodules.
  load = functools.partial(_fill_for_tensorflow, module, library)
  if library.portable:
    deferring.fill(vars(module), load)
  else:
    load()


@contextlib.contextmanager
def _binary(library: settings.Library) -> Iterator[str | pathlib.Path]:
  if isinstance(library, BuildOptions):
    options = debugging.for_debugging(library)
    with builder.built(options, _config(library)) as built:
      yield built.file
  else:
    binaries.run(library, _config(library))
    yield library.output


def fill_for_host(module: types.ModuleType, root: str) -> None:
  """Like `fill`, for a submodule `jax`, `keras`, `onnxruntime` or `torch`."""
  package, _, host = module.__name__.rpartition(".")
  if not (library := _library(package, root)).portable:
    raise ImportError(
      f"{package} has classic ops, which only TensorFlow can run."
    )

  def get_library_path() -> str:
    """Returns the file for `SessionOptions.register_custom_ops_library`."""
    with _binary(library) as file:
      return onnxruntime.library_for(file)

  if host == "onnxruntime":
    vars(module)["get_library_path"] = get_library_path
  elif host == "keras":
    functions.export(other_hosts.for_keras(package), vars(module))
  else:
    with _binary(library) as file:
      ops = other_hosts.load_library(host, file, package)
    functions.export(ops, vars(module))
