"""`opkit diff`: whether new libraries break what was saved with old ones."""

import pathlib
import tempfile
import zipfile
from collections.abc import Sequence

from tf_opkit._errors import OpLibraryError
from tf_opkit._inspect import exports, libraries, onnx_checks
from tf_opkit._opdef import compatibility, contents
from tf_opkit._toolchain import target

_ByRelease = dict[str, list[contents.Contents]]


def _newest(package: _ByRelease) -> str:
  return max(package, key=lambda release: (len(release.split("-")[0]), release))


def _contents_for(
  release: str, packages: Sequence[_ByRelease]
) -> list[contents.Contents]:
  return [
    x
    for package in packages
    for x in package.get(release, package[_newest(package)])
  ]


def changes(
  old: pathlib.Path, new: Sequence[pathlib.Path]
) -> list[compatibility.Change]:
  """Compares a library, a wheel or a model with libraries and wheels."""
  if onnx_checks.is_model(old):
    with tempfile.TemporaryDirectory() as folder:
      files = libraries.portable_files(new, folder)
      return sorted(set(onnx_checks.changes(old, files)))
  packages = [libraries.by_release(path) for path in new]
  releases = sorted({release for package in packages for release in package})
  found = []
  if (
    libraries.is_library(old) or old.suffix == ".whl" or zipfile.is_zipfile(old)
  ):
    previous = libraries.by_release(old)
    # Type lists differ between TensorFlow releases, so compare binaries of the same
    # release.
    common = [x for x in releases if x in previous]
    for release in common or [_newest(previous)]:
      found += compatibility.of_libraries(
        previous[release], _contents_for(release, packages)
      )
    dropped = [x for x in sorted(previous) if x not in releases]
    if dropped and releases != [target.PORTABLE.version]:
      text = f"there is no longer a binary for {', '.join(dropped)}"
      found.append(compatibility.Change("TensorFlow", text, breaks=False))
    if target.PORTABLE.version in previous:
      with tempfile.TemporaryDirectory() as folder:
        found += exports.changes(
          libraries.portable_files([old], folder),
          libraries.portable_files(new, folder),
        )
  else:
    target.import_tensorflow(quietly=True)
    from tf_opkit._inspect import graphs  # Libraries need no TensorFlow.

    nodes, op_defs = graphs.custom_ops(old)
    if missing := sorted({node.op for node in nodes} - set(op_defs)):
      raise OpLibraryError(
        f"{old} uses {missing[0]}, but does not say how it was defined. Give a "
        "SavedModel, or the library that this graph was made with."
      )
    if not nodes:
      raise OpLibraryError(
        f"{old} uses no custom op, so there is nothing to compare."
      )
    saved = [op.SerializeToString() for op in op_defs.values()]
    uses = [node.SerializeToString() for node in nodes]
    for release in releases:
      found += compatibility.of_model(
        saved, uses, _contents_for(release, packages)
      )
  return sorted(set(found), key=lambda change: (not change.breaks, change))


def as_text(found: Sequence[compatibility.Change]) -> str:
  """Formats the result of `changes` as readable text."""
  lines = [
    f"{'BREAKS ' if change.breaks else 'warning'}  {change.op}: {change.text}"
    for change in found
  ]
  if any(change.breaks for change in found):
    lines.append(
      "NEW breaks what was saved with OLD. Keep the old op as it was, and give "
      "the changed op a new name."
    )
  else:
    lines.append("NEW runs what was saved with OLD.")
  return "\n".join(lines)
