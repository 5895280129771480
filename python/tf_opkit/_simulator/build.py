"""Builds the simulator."""

import contextlib
import pathlib
from collections.abc import Iterator

from tf_opkit import _layout
from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._toolchain import target
from tf_opkit._toolchain.options import BuildOptions

_FOLDER = _layout.PACKAGE / "_simulator"


@contextlib.contextmanager
def library() -> Iterator[pathlib.Path]:
  """Yields the simulator's library, which is compiled on first use."""
  if (built_by_bazel := _FOLDER / "simulator.so").exists():
    yield built_by_bazel
    return
  sources = [*_FOLDER.glob("device/*.cc"), *_FOLDER.glob("runtime/*.cc")]
  options = BuildOptions(
    tuple(sorted(map(str, sources))),
    copts=("-fvisibility=hidden", "-w"),
    cuda=True,
    title="the simulated GPU",
  )
  config = BuildConfig(
    target.installed(), "simulate_gpu()", may_precompile=False, simulated=True
  )
  with builder.built(options, config) as built:
    yield built.file
