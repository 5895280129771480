"""`opkit new`.

In template/, `@@word@@` is replaced in file names and contents. A line or a file name
may start with conditions, and is kept only if all of them hold: `@cuda@` holds in a
project with CUDA, and `@pip|cmake@` in a project that is built with pip or CMake.
"""

import contextlib
import keyword
import os
import pathlib
import re
import shlex
import shutil
import sys

import click

from tf_opkit import _layout, _text
from tf_opkit._errors import BuildError
from tf_opkit._runtime.opdef import signatures
from tf_opkit._toolchain import target

BUILDS = ("bazel", "pip", "cmake")

_TEMPLATE = pathlib.Path(__file__).with_name("template")
_RESERVED = {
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
  if package in _RESERVED | sys.stdlib_module_names or keyword.iskeyword(
    package
  ):
    raise click.BadParameter(
      f"the name {package!r} is taken. Choose another name.",
      param_hint="FOLDER",
    )
  if not re.fullmatch(r"[A-Z][A-Za-z0-9]{0,99}", op):
    raise click.BadParameter(
      f"{op!r} is not an op name. Use CamelCase, as in SoftClip.",
      param_hint="--op",
    )
  if signatures.function_name(op).endswith("_") or _is_built_in(op):
    raise click.BadParameter(
      f"TensorFlow or Python has taken the name {op!r}. Choose another name, such as "
      f"My{op}.",
      param_hint="--op",
    )
  function = signatures.function_name(op)
  return {
    "package": package,
    "Op": op,
    "op": function,
    "version": tensorflow_release(),
    "GUARD": f"{package}_{function}".upper(),
  }


def tensorflow_release() -> str:
  """Returns a new project's TensorFlow release: the installed one, if supported."""
  with contextlib.suppress(BuildError):
    if (found := target.installed().release) in target.VERSIONS:
      return found
  return target.VERSIONS[-1]


def _is_built_in(op: str) -> bool:
  try:
    target.import_tensorflow(quietly=True)
  except BuildError:
    return False  # The project's build will say what to install.
  from tf_opkit._load import registry

  return registry.op_exists(op)


def _files(words: dict[str, str], conditions: set[str]) -> dict[str, str]:
  def keep(line: re.Match[str]) -> str:
    wanted = re.findall(r"[\w|]+", line[1])
    return (
      line[2] if all(conditions & set(x.split("|")) for x in wanted) else ""
    )

  def fill(text: str) -> str:
    text = re.sub(r"^((?:@[\w|]+@)+)(.*\n?)", keep, text, flags=re.MULTILINE)
    return re.sub(r"@@(\w+)@@", lambda found: words[found[1]], text)

  files = {
    name: _text.read(_layout.WORKSPACE / name)
    for name in (".bazelrc", ".bazelversion", "tools/bazel")
    if "bazel" in conditions
  }
  for path in sorted(_TEMPLATE.rglob("*.in")):
    parts = path.relative_to(_TEMPLATE).with_suffix("").parts
    if all(names := list(map(fill, parts))):
      files[os.path.join(*names)] = fill(_text.read(path))
  return files


def first_steps(build: str, cuda: bool) -> list[str]:
  """Returns the commands that take a new project to passing tests."""
  found = shutil.which("python3")
  active = found and os.path.dirname(found) == os.path.dirname(sys.executable)
  python = "python3" if active else shlex.quote(sys.executable)
  if build == "bazel":
    choose = [] if active else [f"export PYTHON_BIN_PATH={python}"]
    config = "--config=simulated_gpu " if cuda else ""
    return [*choose, f"tools/bazel test {config}//..."]
  backend = "hatchling editables" if build == "pip" else "scikit-build-core"
  return [
    *([f"{python} -m tf_opkit install-nvcc"] if cuda else []),
    f"{python} -m pip install {backend} pytest",
    f"{python} -m pip install --no-build-isolation -e .",
    f"{python} -m pytest{' --opkit-simulate-gpu' if cuda and build == 'pip' else ''}",
  ]


def create(
  folder: pathlib.Path, op: str, cuda: bool, build: str, portable: bool = False
) -> None:
  """Writes a whole project. If that fails, it leaves no file behind."""
  conditions = {
    build,
    "cuda" if cuda else "cpu",
    "portable" if portable else "classic",
  }
  listing = "CMakeLists.txt" if build == "cmake" else "pyproject.toml"
  served = {"one": "that TensorFlow", "each": f"each TensorFlow in `{listing}`"}
  if portable:
    served = dict.fromkeys(served, "every supported TensorFlow")
  files = {
    folder / name: text
    for name, text in _files(_words(folder, op) | served, conditions).items()
  }
  if present := [str(path) for path in files if os.path.lexists(path)]:
    raise click.ClickException(
      f"Nothing was written, as these files exist: {', '.join(present)}. Choose a new "
      "directory."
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
        if text.startswith("#!"):
          path.chmod(0o755)
    undo.pop_all()
