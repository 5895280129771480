"""How long an author waits: for a new project, and for a rebuild after an edit."""

import functools
import pathlib
import sys
import tempfile

from tools.benchmarks import measure
from tools.benchmarks import project as projects

_LOAD_SOURCES = """\
import time, tensorflow
start = time.perf_counter()
import tf_opkit
tf_opkit.load_sources("small/small.cc")
print(time.perf_counter() - start)
"""

_IMPORT = """\
import time
start = time.perf_counter()
import tensorflow
print(time.perf_counter() - start)
"""


def _compare(project: projects.Project) -> None:
  bazel = functools.partial(project.bazel, "build", "//small:small0.so")
  load_sources = functools.partial(project.python, _LOAD_SOURCES)
  edit, standard = project.after_edit, "#include <vector>\n"

  first = edit(load_sources)()
  (precompiled,) = project.folder.parent.glob("cache/builds/*/all.h.gch")
  print(
    f"The first `load_sources` takes {first:.0f} s, as it precompiles a header of "
    f"{precompiled.stat().st_size / 1e6:.0f} MB."
  )
  edit(bazel)()
  measure.table("Rebuilding a small op")
  measure.compare(
    {
      "Bazel": edit(bazel),
      "`load_sources`": edit(load_sources),
      "Bazel, standard header first": edit(bazel, standard),
      "`load_sources`, standard header first": edit(load_sources, standard),
    },
    "the g++ line of TensorFlow's guide",
    edit(project.guide),
    rounds=5,
    warm_up=False,
  )
  measure.table("Other builds")
  config = [
    sys.executable,
    "-m",
    "tf_opkit",
    "config",
    "--cxxflags",
    "--ldflags",
  ]
  measure.compare(
    {
      "`load_sources`, cached": load_sources,
      "`opkit config`": lambda: project.run(*config)[0],
    },
    "`import tensorflow`",
    functools.partial(project.python, _IMPORT),
    rounds=5,
  )
  measure.compare(
    {
      "Bazel, 10 libraries": edit(
        functools.partial(project.bazel, "build", "//small:all")
      )
    },
    "1 library",
    edit(bazel),
    rounds=2,
    warm_up=False,
  )


def run() -> None:
  """Prints the tables."""
  with tempfile.TemporaryDirectory() as home:
    project = projects.Project(pathlib.Path(home))
    seconds = project.run(sys.executable, "-m", "tf_opkit", "new", "my_ops")[0]
    try:
      seconds += project.bazel("test", "//...")
      print(
        f"\nFrom `opkit new` to passing tests takes {seconds:.0f} s, "
        "with Bazel installed."
      )
      project.add_small_op()
      _compare(project)
    finally:
      project.bazel("clean", "--expunge")
