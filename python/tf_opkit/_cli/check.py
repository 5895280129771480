"""`opkit check`."""

import dataclasses
import json
import os
import pathlib
import sys
from typing import Any

import click

from tf_opkit import _parameters
from tf_opkit._check.fuzz import formats, launch, report
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError
from tf_opkit._toolchain.options import DEFAULTS, BuildOptions

_USUAL = Request("")


def _request(files: tuple[pathlib.Path, ...], given: dict[str, Any]) -> Request:
  build = {name: given.pop(name) for name in DEFAULTS if name in given}
  request = dataclasses.replace(_USUAL, **given)
  if _parameters.are_sources(files):
    return dataclasses.replace(
      request, options=BuildOptions.parse(files, **build)
    )
  if request.asan or any(build.values()):
    raise click.UsageError(
      f"--asan and the options of a build need sources, but {files[0]} is a library."
    )
  return dataclasses.replace(request, library=str(files[0].absolute()))


@click.command()
@click.argument("files", nargs=-1, required=True, type=_parameters.EXISTING)
@click.option("--op", "ops", multiple=True, help="Check only this op.")
@_parameters.IMPORTS
@click.option(
  "--samples",
  type=_parameters.EXISTING,
  help="A Python file that sets SAMPLES to calls that ops accept.",
)
@click.option(
  "--seed", type=click.IntRange(0), default=_USUAL.seed, show_default=True
)
@click.option(
  "--budget",
  type=click.FloatRange(0, 86400),
  default=_USUAL.budget,
  show_default=True,
  help="The most seconds to search for each op's valid calls.",
)
@click.option(
  "--timeout",
  type=click.FloatRange(0.1, 3600),
  default=_USUAL.timeout,
  show_default=True,
  help="Seconds before a call counts as a hang.",
)
@click.option(
  "--memory-mb",
  type=click.IntRange(500, 10**7),
  default=_USUAL.memory_mb,
  show_default=True,
  help="The most memory that an op may use.",
)
@click.option(
  "--asan", is_flag=True, help="Build the sources with AddressSanitizer."
)
@click.option(
  "--ignore",
  multiple=True,
  type=click.Choice(report.WARNINGS + report.ERRORS),
  metavar="KIND",
  help="Mute a kind of finding, such as no-gradient.",
)
@click.option(
  "--allow-unexercised",
  is_flag=True,
  help="Exit with 0 even if no op ran.",
)
@click.option(
  "--unreached", is_flag=True, help="List the lines that never ran."
)
@click.option(
  "--junit",
  type=click.Path(dir_okay=False, writable=True, path_type=pathlib.Path),
  help="Also write the report to this file, as JUnit XML.",
)
@_parameters.JSON
@_parameters.build_options
def check(
  files: tuple[pathlib.Path, ...],
  samples: pathlib.Path | None,
  allow_unexercised: bool,
  unreached: bool,
  junit: pathlib.Path | None,
  as_json: bool,
  **given: Any,
) -> None:
  """Fuzz ops to find their defects. FILES are their sources, or one library.

  Exits with 1 if it finds an error, and with 2 if it could run no op.
  """
  if junit and not junit.parent.is_dir():
    raise click.BadParameter(
      f"{junit.parent} is not a directory.", param_hint="--junit"
    )
  given["samples"] = os.path.abspath(samples) if samples else ""
  given["progress"] = sys.stderr.isatty()
  try:
    found = launch.run(_request(files, given))
    click.echo(
      json.dumps(dataclasses.asdict(found), indent=2)
      if as_json
      else formats.as_text(found, unreached)
    )
    if junit:
      junit.write_bytes(formats.as_junit(found))
  except (OpLibraryError, OSError) as error:
    click.echo(f"Error: {error}", err=True)
    sys.exit(2)
  if (status := found.verdict(allow_unexercised)) == 2:
    click.echo(
      "No op was exercised. If that is expected, add --allow-unexercised.",
      err=True,
    )
  sys.exit(status)
