"""`opkit new`.

In template/, `@@word@@` is replaced in names and texts. A line that starts with
`@cuda@`, and a file whose name does, is kept only for a project with CUDA.
"""

import contextlib
import keyword
import os
import pathlib
import re
import sys

import click

from tf_opkit import _layout
from tf_opkit._cli import quiet
from tf_opkit._library import stubs
from tf_opkit._toolchain import errors, target

_TEMPLATE = pathlib.Path(__file__).with_name("template")
_TAKEN = {
  "absl",
  "external",
  "google",
  "keras",
  "numpy",
  "opkit",
  "tensorflow",
  "tf_opkit",
  "tf_ops",
  "tools",
}


def _words(folder: pathlib.Path, op: str) -> dict[str, str]:
  package = re.sub(
    r"[-. ]", "_", os.path.basename(os.path.abspath(folder))
  ).lower()
  if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", package):
    raise click.BadParameter(
      f"{package!r} cannot name a Python package. Use ASCII letters, digits and "
      "_, as in my_ops.",
      param_hint="FOLDER",
    )
  if package in _TAKEN | sys.stdlib_module_names or keyword.iskeyword(package):
    raise click.BadParameter(
      f"the name {package!r} is taken. Choose another.", param_hint="FOLDER"
    )
  if not re.fullmatch(r"[A-Z][A-Za-z0-9]{0,99}", op):
    raise click.BadParameter(
      f"{op!r} is not an op name. Use CamelCase, as in SoftClip.",
      param_hint="--op",
    )
  if not stubs.has_function(op) or _is_built_in(op):
    raise click.BadParameter(
      f"TensorFlow or Python has taken {op!r}. Choose another, such as My{op}.",
      param_hint="--op",
    )
  function = stubs.function_name(op)
  return {
    "package": package,
    "Op": op,
    "op": function,
    "GUARD": f"{package}_{function}".upper(),
  }


def _is_built_in(op: str) -> bool:
  quiet.import_tensorflow()
  try:
    target.installed()
  except errors.BuildError:
    return False  # The project's build will say what to install.
  from tf_opkit import _tensorflow

  return _tensorflow.op_exists(op)


def _files(words: dict[str, str], cuda: bool) -> dict[str, str]:
  def fill(text: str) -> str:
    text = re.sub(
      r"^@cuda@(.*\n?)", r"\1" if cuda else "", text, flags=re.MULTILINE
    )
    return re.sub(r"@@(\w+)@@", lambda found: words[found[1]], text)

  files = {
    name: (_layout.WORKSPACE / name).read_text(encoding="utf-8")
    for name in (".bazelrc", ".bazelversion", "tools/bazel")
  }
  for path in sorted(_TEMPLATE.rglob("*.in")):
    if name := fill(path.stem):
      folder = fill(str(path.parent.relative_to(_TEMPLATE)))
      files[os.path.join(folder, name)] = fill(path.read_text(encoding="utf-8"))
  return files


def create(folder: pathlib.Path, op: str, cuda: bool) -> None:
  """Writes a whole project, or nothing."""
  files = {
    folder / name: text
    for name, text in _files(_words(folder, op), cuda).items()
  }
  if present := [str(path) for path in files if os.path.lexists(path)]:
    raise click.ClickException(
      f"Nothing was written, as these exist: {', '.join(present)}. Choose a new folder."
    )
  with contextlib.ExitStack() as undo:
    for path, text in files.items():
      for parent in reversed(path.parents):
        if not parent.exists():
          parent.mkdir()
          undo.callback(parent.rmdir)
      with open(path, "x", encoding="utf-8") as file:
        undo.callback(path.unlink)
        file.write(text)
    (folder / "tools/bazel").chmod(0o755)
    undo.pop_all()
