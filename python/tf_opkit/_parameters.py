"""The command-line options that `opkit` and `%%opkit` share."""

import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import click

from tf_opkit._toolchain.options import HEADER_SUFFIXES, SOURCE_SUFFIXES

EXISTING = click.Path(exists=True, path_type=pathlib.Path)
IMPORTS = click.option(
  "--import",
  "imports",
  multiple=True,
  help="Import a module first, such as one with gradients.",
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_BUILD_OPTIONS = [
  click.option(
    "-I",
    "--include-dir",
    "include_dirs",
    multiple=True,
    help="Search a folder for headers.",
  ),
  click.option(
    "-D",
    "--define",
    "defines",
    multiple=True,
    help="Define NAME or NAME=VALUE.",
  ),
  click.option(
    "--copt", "copts", multiple=True, help="Pass a flag to the compiler."
  ),
  click.option(
    "--linkopt", "linkopts", multiple=True, help="Pass a flag to the linker."
  ),
  click.option(
    "--nvcc-opt", "nvcc_opts", multiple=True, help="Pass a flag to nvcc."
  ),
  click.option(
    "--cuda/--no-cuda",
    default=None,
    help="By default, on if a source is .cu or .cu.cc.",
  ),
  click.option(
    "--tensorflow-cc",
    is_flag=True,
    help="Link to libtensorflow_cc, for XLA or kernel helpers.",
  ),
]


def are_sources(files: Sequence[pathlib.Path]) -> bool:
  """Whether a command's files are sources, and not one library."""
  return len(files) > 1 or files[0].name.endswith(
    SOURCE_SUFFIXES + HEADER_SUFFIXES
  )


def build_options(command: Callable[..., Any]) -> Callable[..., Any]:
  """Adds the options of `load_sources` to a command."""
  for option in reversed(_BUILD_OPTIONS):
    command = option(command)
  return command
