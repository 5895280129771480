"""Checks that TensorFlow, on another platform, exports what a library looks for."""

import os
import pathlib
import re
import sys
from collections.abc import Sequence

from tf_opkit import _layout, _text
from tf_opkit._binary import exports, foreign
from tf_opkit._build import downloads, tensorflows
from tf_opkit._build.cache import dependencies, store
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._errors import BuildError
from tf_opkit._runtime import filenames
from tf_opkit._toolchain import target
from tf_opkit._toolchain.platforms import Platform

# As in opkit/private/system.h.
_LIBRARY = re.compile(
  r"tensorflow/(libtensorflow_(cc|framework)\.(so\.2|2\.dylib)"
  r"|python/_pywrap_tensorflow_(common\.dll|internal\.pyd))"
)
_BINDINGS = _layout.WORKSPACE / "tf_ops/portable/opkit/private/bindings.h"
# On Windows, `tensorflow` of these releases only depends on `tensorflow-intel`.
_FROM_INTEL = ("2.16", "2.17", "2.18")
_LIST = "exports.txt"


def _exports(cache: store.Cache, platform: Platform, version: str) -> set[str]:
  is_intels = platform.system == "windows" and version.startswith(_FROM_INTEL)
  name = "tensorflow-intel" if is_intels else "tensorflow"
  private = foreign.private_symbols(_BINDINGS.read_bytes())
  tags = [platform.tag]
  if platform.system == "linux":
    tags = downloads.manylinux_tags(platform.name.partition("-")[2])

  def make(folder: pathlib.Path) -> Dependencies:
    sys.stderr.write(
      f"tf_opkit: downloading TensorFlow {version} for {platform.name}, once, to "
      "list its symbols...\n"
    )
    found = set()
    advice = f"set {tensorflows.VARIABLE} to a version that the index has"
    with tensorflows.wheel(name, version, folder, tags, advice) as wheel:
      for member in filter(_LIBRARY.fullmatch, wheel.namelist()):
        found |= exports.read(file := wheel.extract(member, folder))
        os.remove(file)
    if not found:
      raise downloads.damaged(name)
    kept = [x for x in found if x.startswith("TF_") or x in private]
    (folder / _LIST).write_text("\n".join(sorted(kept)), "utf-8")
    return {}

  key = [name, version, platform.name, private]
  entry = cache.find(key) or cache.entry(key, make)
  return set(_text.read(entry.folder / _LIST).split())


def exported(
  platform: Platform, versions: Sequence[str]
) -> dict[str, set[str]]:
  """Returns, for each version or else the newest, what a library might use of it."""
  cache = store.Cache(store.TENSORFLOWS, dependencies.Observer({}))
  with cache.in_use(), cache.explaining_errors():
    return {
      x: _exports(cache, platform, x) for x in versions or target.VERSIONS[-1:]
    }


def check(library: bytes, platform: Platform, versions: Sequence[str]) -> None:
  """Raises BuildError if one of those versions lacks a symbol."""
  for version, symbols in exported(platform, versions).items():
    needed = foreign.tensorflow_symbols(library, filenames.release(version))
    if missing := [x for x in needed if x not in symbols]:
      raise BuildError(
        f"TensorFlow {version} for {platform.name} does not export "
        f"{', '.join(missing)}, which a portable library needs. Upgrade tf-opkit, or "
        f"set {tensorflows.VARIABLE} to the versions that your users can install."
      )
