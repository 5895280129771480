"""The types of the keywords that `load_sources` and its like take."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from tf_opkit._toolchain.options import Path, Paths


class BuildKeywords(TypedDict, total=False):
  """The fields of `BuildOptions` that users give, in the forms that they may give.

  `tf_opkit.load_sources` documents them. Only type checkers need to import this.
  """

  gpu_srcs: Paths
  include_dirs: Paths
  defines: Iterable[str] | Mapping[str, object]
  copts: Paths
  linkopts: Paths
  nvcc_opts: Paths
  cuda: bool | None
  tensorflow_cc: bool
  root: Path | None
