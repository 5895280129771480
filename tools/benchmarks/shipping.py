"""A wheel for every TensorFlow: its build, its size, and its loader."""

import functools
import os
import pathlib
import sys
import tempfile
import zipfile

from tools.benchmarks import measure
from tools.benchmarks import project as projects

from tf_opkit._toolchain import folders, target

_PYPROJECT = f"""\
[project]
name = "small"
version = "1"

[tool.hatch.build.hooks.opkit]
tensorflow = {list(target.VERSIONS)}
libraries.small_ops.srcs = ["small/small.cc"]
"""

_LOAD = """\
import sys, time, tensorflow as tf
sys.modules["tf_opkit"] = None
sys.path.insert(0, "installed")
path = "installed/small_ops/tensorflow-%s.so" % tf.__version__.rpartition(".")[0]
start = time.perf_counter()
{load}
print(time.perf_counter() - start)
"""


def _compare(project: projects.Project) -> None:
  (project.folder / "small").mkdir(parents=True)
  (project.folder / "pyproject.toml").write_text(_PYPROJECT, "ascii")
  tools = project.folder.parent / "tools"
  project.run(sys.executable, "-m", "venv", tools)
  checkout = os.environ["BUILD_WORKSPACE_DIRECTORY"]
  project.run(
    tools / "bin/pip", "install", "hatchling", checkout, PYTHONPATH=""
  )
  build = project.after_edit(
    lambda: project.run(tools / "bin/hatchling", "build", "-t", "wheel")[0]
  )
  guide = project.after_edit(project.guide)
  build()  # It downloads what the cache lacks.
  count = len(target.VERSIONS)
  measure.table("Shipping")
  measure.compare(
    {f"A wheel for {count} versions": build},
    f"{count} runs of the guide's g++ line",
    lambda: sum(guide() for _ in range(count)),
    rounds=2,
    warm_up=False,
  )
  (wheel,) = project.folder.glob("dist/*.whl")
  with zipfile.ZipFile(wheel) as archive:
    archive.extractall(project.folder / "installed")
  ours, theirs = (
    functools.partial(project.python, _LOAD.format(load=load))
    for load in ("import small_ops", "tf.load_op_library(path)")
  )
  measure.compare(
    {"Importing its ops": ours}, "`tf.load_op_library`", theirs, 5
  )
  sizes = [
    sum(x.stat().st_size for x in entry.parent.rglob("*") if x.is_file()) / 1e9
    for entry in folders.cache().glob("tensorflows/*/version")
  ]
  print(
    f"\nThe wheel has {wheel.stat().st_size / 1e6:.2f} MB. Each TensorFlow in the "
    f"cache has {min(sizes):.2f} to {max(sizes):.2f} GB."
  )


def run() -> None:
  """Prints the table."""
  with tempfile.TemporaryDirectory() as home:
    _compare(projects.Project(pathlib.Path(home)))
