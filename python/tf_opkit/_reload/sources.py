"""Builds and loads ops from a script or a notebook."""

import dataclasses
import types

from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import clashes, debugging
from tf_opkit._reload import output, reloading, safety
from tf_opkit._toolchain.options import BuildOptions

# The library that each source is in.
_loaded_from: dict[str, str] = {}


def load(
  options: BuildOptions, origin: object = None, extra_key: str = ""
) -> types.ModuleType:
  """See `tf_opkit.load_sources`.

  Args:
    options: What to build.
    origin: See `versions.Loaded`. By default, the options.
    extra_key: A source key, as in `versions.Loaded`, besides the sources' paths.
  """
  config = BuildConfig.for_this_process(
    "tf_opkit.load_sources(...)", options.portable
  )
  output.to_notebook()
  source_keys = frozenset(
    filter(None, [*options.srcs, *options.gpu_srcs, extra_key])
  )
  with builder.built(
    debugging.for_debugging(options),
    dataclasses.replace(config, reloadable=True),
  ) as (library, _):
    try:
      module = reloading.load(str(library), origin or options, source_keys)
    except OpLibraryError as error:
      if clashes.owner_in(error) in map(_loaded_from.get, options.srcs):
        raise safety.refusal(str(library), safety.HIDDEN) from None
      raise
  _loaded_from.update(dict.fromkeys(options.srcs, str(library.resolve())))
  return module
