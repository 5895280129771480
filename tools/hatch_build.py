"""Adds the bundled ops' binaries to our own wheel, if OPKIT_TENSORFLOW is set."""

import dataclasses
import os
import pathlib
import runpy
import sys
from collections.abc import Mapping, Sequence

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "../python"))

from tf_opkit import _layout
from tf_opkit._build import bundled, tensorflows
from tf_opkit._ship import binaries, hook, settings


class _OwnHook(hook.Hook):
  def libraries(self) -> Mapping[str, settings.Library]:
    if not os.environ.get(tensorflows.VARIABLE, "").strip():
      return {}
    listing = runpy.run_path(str(_layout.WORKSPACE / "tf_ops/libraries.bzl"))
    return {
      f"tf_opkit/_workspace/tf_ops/{folder}": dataclasses.replace(
        bundled.options_of(folder), cuda=False
      )
      for folder in listing["FOLDERS"]
    }

  def platform(self) -> None:
    """OPKIT_PLATFORM is for the project whose isolated build installs this one."""

  def initialize(self, version: str, build_data: dict[str, object]) -> None:
    if tag := os.environ.get("OPKIT_PREBUILT_TAG"):
      # //:wheel has put a binary beside each library's sources.
      build_data.update(tag=tag, pure_python=False)
    # In an editable install, the wrappers build their libraries themselves.
    elif version != "editable":
      super().initialize(version, build_data)

  def build(
    self,
    libraries: Mapping[str, settings.Library],
    versions: Sequence[str],
    folder: pathlib.Path,
  ) -> None:
    binaries.build(libraries, versions, folder)


def get_build_hook() -> type[hook.Hook]:
  """Tells hatchling which class is the hook."""
  return _OwnHook
