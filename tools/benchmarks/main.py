"""Runs the benchmarks, and prints their results as Markdown."""

import argparse
import importlib
import os
import pathlib

from tools.benchmarks import measure, plain_kernels

from tf_opkit._bench import plot

_SUITES = [
  "building",
  "editing",
  "bzlmod",
  "shipping",
  "platforms",
  "porting",
  "kernels",
  "plain",
  "portable",
  "hosts",
  "in_onnxruntime",
  "cuda",
  "simulated_gpu",
  "loader",
  "fault_points",
  "checker",
  "mutation",
]
_PLOTTED = ["Rebuilding a small op", "Kernels", "SoftClip"]

if __name__ == "__main__":
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("--only", nargs="+", choices=_SUITES, default=_SUITES)
  parser.add_argument("--plot", help="An SVG file to draw the main ratios in.")
  plain_kernels.add_options(parser)
  options = parser.parse_args()
  os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
  for suite in options.only:
    if suite == "plain":
      plain_kernels.run(options)
    else:
      importlib.import_module(f"tools.benchmarks.{suite}").run()
  if options.plot:
    tables = {
      title: found
      for title, found in measure.RESULTS.items()
      if title in _PLOTTED
    }
    path = pathlib.Path(os.environ["BUILD_WORKING_DIRECTORY"], options.plot)
    path.write_text(plot.svg(tables), encoding="utf-8")
