"""Cross-compiles, beside the same build for this machine."""

import functools
import itertools
import os
import pathlib
import subprocess
import sys
import tempfile

from tools.benchmarks import measure

from tf_opkit import _layout
from tf_opkit._cli import project
from tf_opkit._toolchain import platforms

_edits = itertools.count()


def _build(source: pathlib.Path, text: str, *flags: str) -> float:
  source.write_text(f"{text}\nint edit = {next(_edits)};\n", "utf-8")
  command = [
    sys.executable,
    "-m",
    "tf_opkit",
    "build",
    source.name,
    "--no-cuda",
  ]
  run = functools.partial(
    subprocess.run,
    [*command, *flags],
    cwd=source.parent,
    env=os.environ | {"PYTHONPATH": str(_layout.PACKAGE.parent)},
    check=True,
    capture_output=True,
  )
  return measure.timer(run)()


def run() -> None:
  """Prints the table."""
  others = [x for x in platforms.ALL.values() if platforms.other(x.name)]
  examples = pathlib.Path(
    os.environ["BUILD_WORKSPACE_DIRECTORY"], "tf_ops/examples"
  )
  measure.table("Cross-compiling")
  sizes = []
  with tempfile.TemporaryDirectory() as home:
    project.create(
      folder := pathlib.Path(home, "ops"), "SoftClip", False, "pip", True
    )
    sources = [examples / f"{x}/{x}.cc" for x in ("swiglu", "rms_norm")]
    for file in (folder / "ops/soft_clip.cc", *sources):
      source = pathlib.Path(home, file.name)
      build = functools.partial(_build, source, file.read_text("utf-8"))
      ours = {
        f"{file.name} for {x.name}": functools.partial(
          build, f"--platform={x.name}"
        )
        for x in others
      }
      measure.compare(ours, "for this machine", build, rounds=5)
      for each in others:
        build(f"--platform={each.name}")
        size = source.with_suffix(each.suffix).stat().st_size
        sizes.append(f"{file.name} for {each.name}: {size / 1000:.0f} KB")
  print("", *sizes, sep="\n")
