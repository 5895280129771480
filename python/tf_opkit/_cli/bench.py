"""`opkit bench`."""

import contextlib
import dataclasses
import os
import pathlib
import re
import sys
from typing import Any

import click

from tf_opkit import _parameters
from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._check.fuzz import gpus
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError
from tf_opkit._toolchain import target
from tf_opkit._toolchain.options import DEFAULTS, BuildOptions


def _shapes(_: Any, __: Any, texts: tuple[str, ...]) -> list[list[int]]:
  for text in texts:
    if not re.fullmatch(r"(\d{1,9}(,\d{1,9})*)?", text):
      raise click.BadParameter(
        f"{text!r} is not sizes with commas, as in 64,512."
      )
  return [[int(x) for x in text.split(",") if x] for text in texts]


def _library(
  files: tuple[pathlib.Path, ...],
  build: dict[str, Any],
  stack: contextlib.ExitStack,
) -> tuple[str, BuildOptions | None]:
  if not _parameters.are_sources(files):
    if any(build.values()):
      raise click.UsageError(
        f"The options of a build need sources, but {files[0]} is a library."
      )
    return str(files[0].absolute()), None
  options = builder.surveyed(BuildOptions.parse(files, **build))
  config = BuildConfig.for_this_process("opkit bench", options.portable)
  config = dataclasses.replace(
    config, simulated=gpus.for_sources(True) != "real"
  )
  return str(stack.enter_context(builder.built(options, config)).file), options


@click.command()
@click.argument("files", nargs=-1, required=True, type=_parameters.EXISTING)
@click.option("--op", help="The op to time, if there are several.")
@click.option(
  "--reference",
  metavar="PYTHON",
  help="What you would write without the op, with np or tf: a formula of its inputs "
  "and attrs, a function, or FILE.py:NAME.",
)
@_parameters.IMPORTS
@click.option(
  "--samples",
  type=_parameters.EXISTING,
  help="A Python file that sets SAMPLES, as for `opkit check`.",
)
@click.option(
  "--shape",
  "shapes",
  multiple=True,
  callback=_shapes,
  metavar="N,N",
  help="The shape of the next random input.",
)
@click.option(
  "--dtype", help="The type of the random inputs, such as bfloat16."
)
@click.option(
  "--size",
  "sizes",
  multiple=True,
  type=click.IntRange(1),
  help="Time about this many elements. By default, three sizes.",
)
@click.option(
  "--host",
  "hosts",
  multiple=True,
  help="Time only in tensorflow, jax, torch or onnxruntime.",
)
@click.option(
  "--rtol", type=float, help="The relative tolerance of the results."
)
@click.option("--atol", type=float, help="Their absolute tolerance.")
@click.option(
  "--seconds",
  type=click.FloatRange(0.1, 86400),
  help="About how long to take, after the build. By default, 20.",
)
@click.option(
  "--plot",
  type=click.Path(dir_okay=False, writable=True, path_type=pathlib.Path),
  help="Also draw the ratios in this SVG file.",
)
@_parameters.JSON
@_parameters.build_options
def bench(
  files: tuple[pathlib.Path, ...],
  op: str | None,
  imports: tuple[str, ...],
  samples: pathlib.Path | None,
  plot: pathlib.Path | None,
  as_json: bool,
  **given: Any,
) -> None:
  """Time an op beside a reference. FILES are its sources, or one library.

  Exits with 1 if the op gives a wrong result, and with 2 if it cannot be timed.
  """
  if plot and not (plot.suffix == ".svg" and plot.parent.is_dir()):
    raise click.BadParameter(
      f"{plot} must be a .svg file in a directory that exists.",
      param_hint="--plot",
    )
  if samples and (given["shapes"] or given["dtype"]):
    raise click.UsageError(
      "--shape and --dtype are for random inputs, not --samples."
    )
  build = {name: given.pop(name) for name in DEFAULTS if name in given}
  try:
    with contextlib.ExitStack() as stack:
      stack.enter_context(contextlib.redirect_stdout(sys.stderr))
      target.import_tensorflow(quietly=True)
      from tf_opkit._bench import gpu_child

      library, options = _library(files, build, stack)
      request = Request(
        library,
        [op] if op else [],
        imports,
        os.path.abspath(samples) if samples else "",
        options=options,
        folder=os.getcwd(),
      )
      report = gpu_child.run(request, **given)
  except (AssertionError, OpLibraryError, OSError, ValueError) as error:
    click.echo(f"Error: {error}", err=True)
    sys.exit(1 if isinstance(error, AssertionError) else 2)
  click.echo(report.as_json() if as_json else report)
  if plot:
    plot.write_text(report.as_svg(), "utf-8")
