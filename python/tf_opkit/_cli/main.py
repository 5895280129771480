"""Parses the command line. Nothing here imports TensorFlow until it must."""

import json
import os
import pathlib
import runpy
import shlex
import sys
from typing import Any

import click

from tf_opkit import _layout, _parameters
from tf_opkit._build import bundled, output
from tf_opkit._cli import (
  bench,
  check,
  config,
  debug,
  doctor,
  inspection,
  port,
  project,
)
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._inspect import diff
from tf_opkit._load import onnxruntime as onnxruntime_files
from tf_opkit._toolchain import platforms, target
from tf_opkit._toolchain.options import BuildOptions


class _Group(click.Group):
  """Shows a user's mistake as a message, not a traceback."""

  def invoke(self, ctx: click.Context) -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
      return super().invoke(ctx)
    except BrokenPipeError:
      raise
    except (OpLibraryError, OSError) as error:
      raise click.ClickException(str(error)) from None


@click.group(
  cls=_Group, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="tf-opkit")
def opkit() -> None:
  """Build, test and ship TensorFlow custom ops."""


@opkit.command("demo")
def demo_command() -> None:
  """Run a short tour of the bundled ops."""
  target.import_tensorflow(quietly=True)
  from tf_opkit._cli import demo

  demo.main()


@opkit.command()
@click.argument(
  "folder", type=click.Path(file_okay=False, path_type=pathlib.Path)
)
@click.option(
  "--op", default="SoftClip", show_default=True, help="The op's name."
)
@click.option(
  "--cuda",
  is_flag=True,
  help="Add a GPU kernel, and a CI that tests it with no GPU.",
)
@click.option(
  "--build",
  type=click.Choice(project.BUILDS),
  default=project.BUILDS[0],
  show_default=True,
  help="What builds it.",
)
@click.option(
  "--portable",
  is_flag=True,
  help="Write a portable op: one binary for TensorFlow, JAX, PyTorch and LiteRT.",
)
def new(
  folder: pathlib.Path, op: str, cuda: bool, build: str, portable: bool
) -> None:
  """Start a project in FOLDER, with an op, its tests and a wheel."""
  project.create(folder, op, cuda, build, portable)
  steps = [f"cd {shlex.quote(str(folder))}", *project.first_steps(build, cuda)]
  click.echo("\n  ".join([f"Created {folder}. Next:", *steps]))


@opkit.command()
@click.argument("srcs", nargs=-1, required=True)
@click.option(
  "-o",
  "--output",
  "path",
  type=click.Path(dir_okay=False, path_type=pathlib.Path),
  help="The library. By default, the first source's name with _litert or "
  "_onnxruntime for those, and the platform's suffix, such as .so.",
)
@click.option(
  "--litert", is_flag=True, help="Build a delegate for LiteRT's load_delegate."
)
@click.option(
  "--onnxruntime",
  is_flag=True,
  help="Build for ONNX Runtime's register_custom_ops_library. SRCS may also be one "
  "portable library.",
)
@click.option(
  "--simulate-gpu",
  is_flag=True,
  help="Build for the simulated GPU, as `opkit debug --simulate-gpu` needs.",
)
@click.option(
  "--platform",
  "platform_name",
  type=click.Choice(list(platforms.ALL), case_sensitive=False),
  help="Cross-compile portable ops. The compiler is downloaded at its first use.",
)
@_parameters.build_options
def build(
  srcs: tuple[str, ...],
  path: pathlib.Path | None,
  litert: bool,
  onnxruntime: bool,
  simulate_gpu: bool,
  platform_name: str | None,
  **arguments: Any,
) -> None:
  """Compile SRCS to an op library, without Bazel."""
  if litert and onnxruntime:
    raise click.UsageError("Give only one of --litert and --onnxruntime.")
  host = "litert" if litert else "onnxruntime" if onnxruntime else ""
  platform = platforms.other(platform_name or "")
  if platform and (simulate_gpu or (host and host not in platform.adapters)):
    raise click.UsageError(
      f"--{host or 'simulate-gpu'} cannot be built for {platform.name}, where it has "
      "not been tested. Drop one of the two options."
    )
  if (
    onnxruntime and not platform and len(srcs) == 1 and srcs[0].endswith(".so")
  ):
    path = path or pathlib.Path(f"{pathlib.Path(srcs[0]).stem}_{host}.so")
    output.check_path(path)
    return onnxruntime_files.write(srcs[0], path)
  options = BuildOptions.parse(srcs, **arguments)
  if simulate_gpu and (host or options.cuda is False):
    raise click.UsageError(
      "--simulate-gpu builds GPU kernels, so it goes with neither "
      f"--{host or 'litert'} nor --no-cuda."
    )
  if host:
    options = bundled.with_adapter(options, host)
  stem = options.file.removesuffix(".so")
  suffix = platform.suffix if platform else ".so"
  path = path or pathlib.Path(
    f"{stem}_{host}{suffix}" if host else stem + suffix
  )
  try:
    output.check_path(path, suffix)
  except BuildError as error:
    raise click.BadParameter(str(error), param_hint="-o") from None
  output.write(
    options, path, shlex.join(["opkit", *sys.argv[1:]]), simulate_gpu, platform
  )
  click.echo(f"Built {path}")


opkit.add_command(bench.bench)
opkit.add_command(check.check)
opkit.add_command(debug.debug)
opkit.add_command(port.port)


@opkit.command()
@click.argument("path", type=_parameters.EXISTING)
@_parameters.JSON
def inspect(path: pathlib.Path, as_json: bool) -> None:
  """List a library's ops and kernels, or the custom ops that a model needs.

  PATH is an op library, a SavedModel, a GraphDef in binary or text form, or an
  .onnx file.
  """
  found = inspection.describe(path)
  click.echo(
    json.dumps(found, indent=2) if as_json else inspection.as_text(found)
  )


@opkit.command("diff")
@click.argument("old", type=_parameters.EXISTING)
@click.argument("new", type=_parameters.EXISTING, nargs=-1, required=True)
@_parameters.JSON
def diff_command(
  old: pathlib.Path, new: tuple[pathlib.Path, ...], as_json: bool
) -> None:
  """Say whether NEW breaks the graphs and models that were saved with OLD.

  OLD is an op library, a wheel, a SavedModel or an .onnx file, and each NEW a
  library or a wheel. Exits with 1 if it does, and with 2 if it cannot compare them.
  """
  try:
    found = diff.changes(old, new)
  except (OpLibraryError, OSError) as error:
    click.echo(f"Error: {error}", err=True)
    sys.exit(2)
  as_dicts = [change._asdict() for change in found]
  click.echo(json.dumps(as_dicts, indent=2) if as_json else diff.as_text(found))
  sys.exit(int(any(change.breaks for change in found)))


@opkit.command("config")
@click.option("--cxxflags", is_flag=True, help="The compiler's flags.")
@click.option(
  "--ldflags", is_flag=True, help="The linker's, to follow the objects."
)
@click.option("--cmake-dir", is_flag=True, help="The CMake package's folder.")
@click.option(
  "--tensorflow-cc",
  is_flag=True,
  help="With --ldflags, also link to libtensorflow_cc.",
)
@click.option(
  "--portable", is_flag=True, help="For portable ops, which need no TensorFlow."
)
def config_command(**wanted: bool) -> None:
  """Print what another build system needs to build an op library."""
  if wanted["portable"] and wanted["tensorflow_cc"]:
    raise click.UsageError(
      "A portable op links to no TensorFlow. Drop an option."
    )
  if not (words := config.words(**wanted)):
    raise click.UsageError("Give --cxxflags, --ldflags or --cmake-dir.")
  click.echo(" ".join(words))


@opkit.command("install-nvcc")
def install_nvcc() -> None:
  """Install an nvcc that fits TensorFlow, from conda-forge, unless there is one.

  It takes 400 MB in the cache, where builds then find it. Prints its folder.
  """
  # The package's copy of the script is read as a module. No Bazel is involved.
  runpy.run_path(str(_layout.WORKSPACE / "tools/bazel"))["install_nvcc"]()


@opkit.command("doctor")
def doctor_command() -> None:
  """Check the compiler, TensorFlow, CUDA and Bazel, and try a build."""
  sys.exit(0 if doctor.examine() else 1)
