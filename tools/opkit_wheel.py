"""Packs //:wheel: what pip would build from pyproject.toml, plus op libraries.

Usage: opkit_wheel OUTPUT SOURCES_TAR LIBRARY...
"""

import pathlib
import shutil
import sys
import tempfile
from typing import Any

from tf_opkit._ship import wheel_file

if sys.version_info >= (3, 11):
  import tomllib
else:
  import tomli as tomllib


def _headers(project: dict[str, Any]) -> list[tuple[str, str]]:
  headers = [
    ("Name", project["name"]),
    ("Version", project["version"]),
    ("Summary", project["description"]),
    ("License", project["license"]),
    ("Requires-Python", project["requires-python"]),
    ("Description-Content-Type", "text/markdown"),
    *(("Requires-Dist", item) for item in project["dependencies"]),
  ]
  for extra, items in project["optional-dependencies"].items():
    headers.append(("Provides-Extra", extra))
    headers += [
      ("Requires-Dist", f'{item}; extra == "{extra}"') for item in items
    ]
  return headers


def _pack(output: str, root: pathlib.Path, libraries: list[str]) -> None:
  config = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
  project, layout = (
    config["project"],
    config["tool"]["hatch"]["build"]["targets"]["wheel"],
  )
  if f"-{project['version']}-" not in pathlib.Path(output).name:
    sys.exit(
      f"Set the version in //:BUILD to pyproject.toml's, {project['version']}."
    )
  files = {
    target: root / source for source, target in layout["force-include"].items()
  }
  for source, target in layout["sources"].items():
    for path in (root / source).rglob("*"):
      if path.is_file() and not any(
        path.is_relative_to(root / e) for e in layout["exclude"]
      ):
        files[f"{target}/{path.relative_to(root / source)}"] = path
  for library in libraries:
    name = library.rpartition("/tf_ops/")[2]
    files[f"{layout['sources']['tf_ops']}/{name}"] = pathlib.Path(library)
  groups = {"console_scripts": project["scripts"], **project["entry-points"]}
  wheel_file.write(
    output,
    _headers(project),
    files,
    description=(root / project["readme"]).read_text(encoding="utf-8"),
    entry_points="".join(
      f"[{group}]\n"
      + "".join(f"{name} = {value}\n" for name, value in entries.items())
      for group, entries in groups.items()
    ),
  )


if __name__ == "__main__":
  with tempfile.TemporaryDirectory() as folder:
    shutil.unpack_archive(sys.argv[2], folder)
    _pack(sys.argv[1], pathlib.Path(folder), sys.argv[3:])
