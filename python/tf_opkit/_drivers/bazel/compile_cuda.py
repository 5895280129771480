"""Compiles one CUDA source."""

import sys
from typing import Any

from tf_opkit._toolchain import commands, compiler, cuda, target
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan


def main(request: dict[str, Any]) -> None:
  """Compiles the source that a request from cuda.bzl describes."""
  plan = Plan(
    target.Target(**request["target"]),
    compiler.Compiler([request["compiler"]], version=""),
    BuildOptions(**request["options"]),
    cuda.Toolkit(**request["toolkit"]),
  )
  source = request["source"]
  job = plan.surveyed_for_nvcc(source).compile_cuda(source)
  sys.stderr.write(job.run(request["output"], commands.run))
