"""The edit loop under Bzlmod, beside WORKSPACE's. It downloads Bazel's rule sets."""

import contextlib
import functools
import pathlib
import sys
import tempfile

from tools.benchmarks import measure
from tools.benchmarks import project as projects


def run() -> None:
  """Prints the table."""
  with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
    project = projects.Project(pathlib.Path(home))
    project.run(sys.executable, "-m", "tf_opkit", "new", "my_ops")
    project.add_small_op()

    def rebuild(version: str, *flags: str) -> measure.Timer:
      bazel = functools.partial(
        project.bazel,
        server=f"{version}-{len(flags)}",
        USE_BAZEL_VERSION=version,
      )
      stack.callback(bazel, "clean", "--expunge")
      return project.after_edit(
        lambda: bazel("build", *flags, "//small:small0.so")
      )

    measure.table("Bzlmod")
    measure.compare(
      {
        f"Bzlmod, Bazel {version}": rebuild(version, "--config=bzlmod")
        for version in ("7.7.1", "9.0.0")
      },
      "WORKSPACE, Bazel 7.7.1",
      rebuild("7.7.1"),
      rounds=11,
    )
