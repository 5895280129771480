"""Builds the binaries of a wheel for another platform."""

import dataclasses
import os
import pathlib
import shutil
from collections.abc import Mapping, Sequence

from tf_opkit._build import builder, bundled
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import BuildError
from tf_opkit._runtime import filenames
from tf_opkit._ship import binaries, settings
from tf_opkit._toolchain import platforms, target
from tf_opkit._toolchain.cross import plan
from tf_opkit._toolchain.options import BuildOptions


def checked(
  libraries: Mapping[str, settings.Library], platform: platforms.Platform
) -> dict[str, BuildOptions]:
  """Returns the libraries' options, or raises BuildError if one cannot be built."""
  found = {}
  for name, library in libraries.items():
    if isinstance(library, settings.Command):
      raise BuildError(
        f"{name} cannot be built for {platform.name}, as its command builds for this "
        f"machine. List its sources in srcs, or unset {platforms.VARIABLE}."
      )
    if library.cuda is None and os.environ.get("OPKIT_CUDA") == "0":
      library = dataclasses.replace(library, cuda=False)
    plan.options_for(dataclasses.replace(library, title=name), platform)
    found[name] = library
  return found


def build(
  options: BuildOptions,
  versions: Sequence[str],
  folder: pathlib.Path,
  platform: platforms.Platform,
) -> binaries.Binary:
  """Fills a library's directory with its binary and its adapters."""
  config = BuildConfig(
    target.PORTABLE,
    binaries.REBUILD,
    project=options.root,
    platform=platform,
    versions=tuple(versions),
  )

  def add(name: str, options: BuildOptions) -> binaries.Binary:
    with builder.built(options, config) as built:
      file = (folder / name).with_suffix(platform.suffix)
      return binaries.Binary(shutil.copyfile(built.file, file), built.inputs)

  folder.mkdir(parents=True, exist_ok=True)
  binary = add(filenames.PORTABLE, options)
  adapters = list(platform.adapters)
  # Elsewhere that adapter loads a temporary copy of the ops, and deletes it.
  if platform.system == "windows":
    adapters.remove("onnxruntime")
    add(filenames.FOR_ONNXRUNTIME, bundled.with_adapter(options, "onnxruntime"))
  bundled.copy_adapters(folder, config, adapters)
  return binary
