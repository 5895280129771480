"""`%load_ext tf_opkit`, which adds the cell magic `%%opkit`."""

import keyword
import shlex
from collections.abc import Callable
from typing import Any

import click
from IPython.core.error import UsageError

from tf_opkit import _parameters
from tf_opkit._errors import OpLibraryError


@click.command()
@click.argument("name")
@click.argument("srcs", nargs=-1)
@_parameters.build_options
def _magic(**_: Any) -> None:
  """Compile this cell, with any SRCS, and bind its ops to NAME.

  Run it again after an edit, and whatever uses the ops runs the new code. With
  --cuda, nvcc compiles the cell.
  """


def _parse(line: str) -> dict[str, Any]:
  try:
    given = _magic.make_context("%%opkit", shlex.split(line)).params
  except (click.ClickException, ValueError) as error:
    text = getattr(error, "format_message", error.__str__)()
    raise UsageError(f"{text} Write: %%opkit NAME [SRCS] [OPTIONS]") from None
  if not given["name"].isidentifier() or keyword.iskeyword(given["name"]):
    raise UsageError(
      f"{given['name']!r} cannot name a variable. Write, say: %%opkit ops"
    )
  return given


def load_extension(shell: Any, load_inline: Callable[..., object]) -> None:
  """Adds the magic to an IPython shell."""

  def opkit(line: str, cell: str) -> None:
    try:
      given = _parse(line)
    except click.exceptions.Exit:  # It has printed the help.
      return
    variable = given["name"]
    given["name"] += ".cu.cc" if given["cuda"] else ".cc"
    try:
      # A blank line replaces the magic's line, so that line numbers match the cell's.
      shell.user_ns[variable] = load_inline(f"\n{cell}", **given)
    except OpLibraryError as error:
      # Our own frames would only push the compiler's message off the screen.
      lines = f"{type(error).__name__}: {error}".splitlines()
      vars(error)["_render_traceback_"] = lambda: lines
      raise

  opkit.__doc__ = _magic.get_help(click.Context(_magic, info_name="%%opkit"))
  shell.register_magic_function(opkit, "cell")
