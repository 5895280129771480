"""`opkit port`."""

import gc
import os
import pathlib

import click

from tf_opkit._cli import project
from tf_opkit._port import diff, porting, writing
from tf_opkit._port.source import Source, encode


def _count(number: int, noun: str) -> str:
  return f"{number} {noun}{'' if number == 1 else 's'}"


def _listing(names: dict[Source, str], is_fixed: bool) -> list[str]:
  return [
    f"{name}:{found.line}: {found.advice}"
    for source, name in names.items()
    for found in sorted(set(source.problems))
    if found.is_fixed == is_fixed
  ]


@click.command()
@click.argument(
  "folder",
  metavar="DIR",
  type=click.Path(exists=True, file_okay=False, path_type=pathlib.Path),
)
@click.option("--write", is_flag=True, help="Change the files.")
def port(folder: pathlib.Path, write: bool) -> None:
  """Port the op library in DIR from an older TensorFlow to a current version.

  It lists each incompatibility by file and line on stderr, and prints a diff on stdout.
  It ports C++, BUILD files, and the Python that loads an op, without running any of
  them.
  """
  # Syntax trees have no reference cycles, and the garbage collector's search for cycles
  # would double the run time.
  gc.disable()
  click.get_current_context().call_on_close(gc.enable)
  sources = porting.examine(folder, project.tensorflow_release())
  if not sources:
    raise click.ClickException(
      f"{folder} has no C++, Python, BUILD file or build script. Pass the directory "
      "of an op library."
    )
  root, here = folder.resolve(), pathlib.Path.cwd()
  start = here if root.is_relative_to(here) else root
  changed = [x for x in sources if x.edits()]
  names = {
    x: os.path.relpath(x.path, start)
    for x in sources
    if x.problems or x.edits()
  }
  if write:
    try:
      writing.write(changed)
    except OSError as error:
      raise click.ClickException(
        f"{error}. No file was changed. Fix that, and run this again."
      ) from None
  else:
    click.echo(b"".join(diff.unified(x, names[x]) for x in changed), nl=False)
  lines = _listing(names, True)
  files = _count(len(changed), "file")
  if not changed:
    summary = "Nothing to change."
  elif write:
    summary = f"Changed {files}."
  else:
    summary = f"Add --write to change {files}."
  if left := _listing(names, False):
    lines += [*[""] * bool(lines), "Left for you:", *left]
    summary += f" Left for you: {_count(len(left), 'problem')}."
  click.echo(
    encode("\n".join([*lines, *[""] * bool(lines), summary])), err=True
  )
