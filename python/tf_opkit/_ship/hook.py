"""The hatchling build hook, `opkit`."""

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

from tf_opkit._build import tensorflows
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._ship import settings, sources, vendoring, wheel
from tf_opkit._toolchain import platforms
from tf_opkit._toolchain.options import BuildOptions

_EDITABLE_REQUIREMENTS = ("tf-opkit", "tomli; python_version < '3.11'")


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
    try:
      libraries = self.libraries().values()
    except OpLibraryError:
      return []  # `initialize` will say why.
    if self.target_name != "wheel" or not libraries:
      return []
    plain = all(
      isinstance(x, BuildOptions) and not (x.copts or x.linkopts)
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
    except (OpLibraryError, OSError) as error:
      raise SystemExit(f"tf_opkit: {error}") from None

  def _add(
    self, folder: pathlib.Path, version: str, build_data: dict[str, Any]
  ) -> None:
    if not (libraries := self.libraries()):
      return
    versions = tensorflows.chosen(settings.versions(self.config))
    name = re.sub(r"\W+", "_", self.metadata.core.name)
    if self.target_name != "wheel":
      return
    if version == "editable":
      wheel.add_finder(folder, name, self.root, libraries)
      build_data["dependencies"] += _EDITABLE_REQUIREMENTS
      # hatchling ignores the project's force-include once this is set.
      files = build_data["force_include_editable"]
      files |= self.build_config.get_force_include()
    else:
      libraries = {key: settings.surveyed(x) for key, x in libraries.items()}
      tag = self._add_binaries(libraries, versions, folder, name)
      build_data["tag"] = f"py3-none-{tag}"
      build_data["pure_python"] = False
      files = build_data["force_include"]
    for file in sorted(filter(pathlib.Path.is_file, folder.rglob("*"))):
      files[str(file)] = str(file.relative_to(folder))

  def _add_binaries(
    self,
    libraries: Mapping[str, settings.Library],
    versions: Sequence[str],
    folder: pathlib.Path,
    distribution: str,
  ) -> str:
    """Fills `folder`, and returns the wheel's platform tag."""
    if platform := self.platform():
      if not settings.has_sources(self.config):
        self._leave_out_sources()
      wheel.add_for_platform(
        folder, libraries, versions, self.is_released, platform
      )
      return platform.tag
    if not (versions or all(x.portable for x in libraries.values())):
      raise BuildError(
        "No version of TensorFlow is named. Add tensorflow = "
        '["2.21", "2.22"] to [tool.hatch.build.hooks.opkit] in pyproject.toml, '
        f"or set {tensorflows.VARIABLE}."
      )
    self.build(libraries, versions, folder)
    return wheel.platform_tag(folder, distribution)

  def platform(self) -> platforms.Platform | None:
    """Returns what to cross-compile for, or None for this machine."""
    return platforms.given()

  def build(
    self,
    libraries: Mapping[str, settings.Library],
    versions: Sequence[str],
    folder: pathlib.Path,
  ) -> None:
    """Fills `folder` with the files to add to the wheel."""
    if not (with_sources := settings.has_sources(self.config)):
      self._leave_out_sources()
    wheel.add_libraries(
      folder, libraries, versions, self.is_released, with_sources
    )

  def _leave_out_sources(self) -> None:
    """Keeps hatchling from packing C++ sources that are in a Python package."""
    config = self.build_config
    config.build_reserved_paths |= {
      file.distribution_path
      for file in config.builder.recurse_selected_project_files()
      if file.path.endswith(sources.SUFFIXES)
    }


@hookimpl
def hatch_register_build_hook() -> type[Hook]:
  """Registers the hook with hatchling."""
  return Hook
