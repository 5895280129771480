"""Builds a library to a file, without loading it."""

import os
import pathlib
import shutil
import sys
import tempfile

from tf_opkit._build import builder, tensorflows
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import platforms, target
from tf_opkit._toolchain.options import BuildOptions, Path


def check_path(output: pathlib.Path, suffix: str = ".so") -> None:
  """Raises unless `output` is a shared library's name in an existing folder.

  The suffix keeps a mistyped command from overwriting a source.
  """
  if suffix not in output.suffixes or not output.parent.is_dir():
    raise BuildError(
      f"{output} must be a {suffix} file in a directory that exists."
    )


def write(
  options: BuildOptions,
  path: Path,
  rebuild: str,
  simulated: bool = False,
  platform: platforms.Platform | None = None,
) -> pathlib.Path:
  """Builds a library, and writes it to `path` atomically."""
  output = pathlib.Path(path)
  check_path(output, platform.suffix if platform else ".so")
  options = builder.surveyed(options)
  config = BuildConfig(
    target.for_building(bool(options.portable or platform)),
    rebuild,
    simulated=simulated,
    project=target.given_project(),
    platform=platform,
    versions=tuple(tensorflows.chosen([]) if platform else ()),
  )
  with builder.built(options, config) as built:
    try:
      with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        os.replace(shutil.copy(built.file, scratch), output)
    except OSError as error:
      raise BuildError(f"Cannot write {output}: {error.strerror}.") from None
  if output.suffix == ".so" and (hidden := output.with_suffix(".py")).exists():
    print(
      f"tf_opkit: {output.name} hides {hidden.name}, as `import {output.stem}` takes "
      f"a .so file first. To import {hidden.name}, name the library _{output.name}.",
      file=sys.stderr,
    )
  return output
