"""The hatchling build hook, `opkit`.

hatchling imports this for every project that it builds beside tf-opkit, so the
modules that do the work are imported only when they are needed.
"""

import atexit
import functools
import os
import pathlib
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from hatchling.builders import sdist
from hatchling.builders.hooks.plugin import interface
from hatchling.plugin import hookimpl

from tf_opkit._ship import settings
from tf_opkit._toolchain import errors, recipe


class Hook(interface.BuildHookInterface[Any]):
  """Adds op libraries to a wheel. A subclass may choose them in another way."""

  PLUGIN_NAME = "opkit"
  _artifacts: Sequence[str] = ()

  def libraries(self) -> Mapping[str, settings.Library]:
    """Returns what to build, by module."""
    return settings.libraries(
      self.config, pathlib.Path(self.root), self.is_released
    )

  @functools.cached_property
  def _in_sdist(self) -> set[str]:
    builder = sdist.SdistBuilder(self.root)
    made = {"artifacts": self._artifacts, "force_include": {}}
    with builder.config.set_build_data(made):
      return {os.path.abspath(x.path) for x in builder.recurse_included_files()}

  def is_released(self, path: str) -> bool:
    """Whether the sdist has a file, or an earlier hook has made it."""
    return path in self._in_sdist

  def dependencies(self) -> list[str]:
    """Returns what an isolated build must install first."""
    from tf_opkit._ship import vendoring

    try:
      libraries = self.libraries().values()
    except errors.OpLibraryError:
      return []  # `initialize` will say why.
    if self.target_name != "wheel" or not libraries:
      return []
    plain = all(
      isinstance(x, recipe.Recipe) and not (x.copts or x.linkopts)
      for x in libraries
    )
    return ["pip", *([] if plain else vendoring.REQUIREMENTS)]

  def initialize(self, version: str, build_data: dict[str, Any]) -> None:
    """Does all the work, before hatchling starts to write the wheel."""
    self._artifacts = build_data["artifacts"]
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
      self._add(pathlib.Path(folder), version, build_data)
    except (errors.OpLibraryError, OSError) as error:
      raise SystemExit(f"tf_opkit: {error}") from None

  def _add(
    self, folder: pathlib.Path, version: str, build_data: dict[str, Any]
  ) -> None:
    from tf_opkit._ship import editable, tensorflows

    if not (libraries := self.libraries()):
      return
    versions = tensorflows.chosen(settings.versions(self.config))
    name = re.sub(r"\W+", "_", self.metadata.core.name)
    if self.target_name != "wheel":
      return
    if version == "editable":
      editable.write_finder(folder, name, self.root, libraries)
      build_data["dependencies"] += editable.REQUIREMENTS
      # These take the place of the project's own.
      files = build_data["force_include_editable"]
      files |= self.build_config.get_force_include()
    elif not (versions or all(x.portable for x in libraries.values())):
      raise errors.BuildError(
        "No version of TensorFlow is named. Add tensorflow = "
        '["2.21", "2.22"] to [tool.hatch.build.hooks.opkit] in pyproject.toml, '
        f"or set {tensorflows.VARIABLE}."
      )
    else:
      self.build(libraries, versions, folder)
      build_data["tag"] = f"py3-none-{_platform(folder, name)}"
      build_data["pure_python"] = False
      files = build_data["force_include"]
    for file in sorted(filter(pathlib.Path.is_file, folder.rglob("*"))):
      files[str(file)] = str(file.relative_to(folder))

  def build(
    self,
    libraries: Mapping[str, settings.Library],
    versions: Sequence[str],
    folder: pathlib.Path,
  ) -> None:
    """Fills `folder` with the files to add to the wheel."""
    from tf_opkit._ship import binaries, packing, sources

    by_place = {name.replace(".", "/"): x for name, x in libraries.items()}
    for place, built in binaries.build(by_place, versions, folder).items():
      packing.add_module(built[-1].file)
      if isinstance(what := by_place[place], recipe.Recipe):
        inputs = {path for binary in built for path in binary.inputs}
        files = sources.used(what, inputs, self.is_released)
        if not what.portable:
          sources.add(folder / place, what, files, self.is_released)


def _platform(folder: pathlib.Path, distribution: str) -> str:
  """Returns the binaries' tag, once the libraries that they need are beside them."""
  from tf_opkit._library import elf, picker
  from tf_opkit._ship import manylinux, scrubbing, vendoring

  machine = os.uname().machine
  libraries = [elf.Elf(str(x)) for x in folder.rglob("*.so")]
  if any(map(manylinux.foreign, libraries)):
    minor = vendoring.repair(folder, distribution)
    for file in folder.rglob("*.so*"):
      if picker.SOURCES not in file.relative_to(folder).parts:
        scrubbing.forget_folders(file)
  else:
    minor = manylinux.floor(libraries)[0]
  return f"manylinux_2_{minor}_{machine}"


@hookimpl
def hatch_register_build_hook() -> type[Hook]:
  """Tells hatchling of the hook."""
  return Hook
