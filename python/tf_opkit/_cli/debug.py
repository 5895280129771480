"""`opkit debug`."""

import os
import sys

import click

from tf_opkit._debug import launch


@click.command(
  context_settings={
    "allow_interspersed_args": False,
    "ignore_unknown_options": True,
  }
)
@click.option(
  "--asan",
  is_flag=True,
  help="Also catch invalid memory accesses and undefined behaviour.",
)
@click.option(
  "--simulate-gpu",
  is_flag=True,
  help="Run custom GPU kernels on the simulated GPU, which checks them.",
)
@click.argument(
  "arguments", nargs=-1, required=True, metavar="(SCRIPT | -m MODULE) [ARGS]..."
)
def debug(asan: bool, simulate_gpu: bool, arguments: tuple[str, ...]) -> None:
  """Run Python, and show a kernel's crash by its source line.

  What the program builds from sources gets line numbers. On a crash, this prints
  the Python stack and then the kernel's. It exits as the program does.
  """
  if arguments == ("-m",) or not (
    arguments[0] == "-m" or os.path.exists(arguments[0])
  ):
    raise click.UsageError(
      f"There is no script {arguments[0]!r}. Give a Python file, or -m and a module."
    )
  sys.exit(launch.run(arguments, asan, simulate_gpu))
