"""Portable ops in ONNX Runtime, beside its own custom ops and ONNX's formulas."""

import functools
import importlib
import importlib.util
import itertools
import os
import pathlib
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tools.benchmarks import measure

from tf_opkit import _layout
from tf_opkit._build import bundled, output
from tf_opkit._runtime.opdef import specs
from tf_opkit._runtime.portable import onnx_node
from tf_opkit._toolchain import folders
from tf_opkit._toolchain.options import BuildOptions

_HEADERS = "onnxruntime-cpp=1.24"
_ROUNDS = 21
_SESSIONS = (
  5  # Where a session's tensors lie in memory changes its time by a tenth.
)
_CHAINS = {4: 1000, 4096: 1000, 1_000_000: 20}  # Their lengths, by size.
_SHAPES = (64, 1024), (1024, 1024), (4096, 4096)

_TIMES = """
#include "opkit/op.h"
using opkit::Context, opkit::Input, opkit::Output;
void Times(Context& context, Input<float> x, Output<float> y, float k) {
  context.ParallelFor(x.size(), [=](int64_t i) { y[i] = k * x[i]; });
}
OPKIT_OP("Times").Input("x: float").Output("y: float").Attr("k: float")
    .Shape(opkit::Elementwise).Kernels(Times);
"""

# In ONNX's text format. The optimiser fuses the first two steps of SwiGlu's, and the
# whole of RmsNorm's second, into kernels of ONNX Runtime's own.
_FORMULAS = {
  "SwiGlu": {"its formula": "s = Sigmoid(x) t = Mul(x, s) y = Mul(t, w)"},
  "RmsNorm": {
    "its formula, as exporters write it": """
      e = Constant<value = float {1e-6}>()
      a = Mul(x, x) m = ReduceMean<axes = [-1]>(a) b = Add(m, e)
      r = Sqrt(b) s = Reciprocal(r) t = Mul(x, s) y = Mul(t, w)""",
    "the spelling that ONNX Runtime fuses": """
      e = Constant<value = float {1e-6}>() two = Constant<value = float {2}>()
      a = Pow(x, two) m = ReduceMean<axes = [-1]>(a) b = Add(m, e)
      r = Sqrt(b) t = Div(x, r) y = Mul(t, w)""",
  },
}


def _ours(name: str, inputs: str, result: str, **values: Any) -> Any:
  kinds = [f"{x}: {'type' if x == 'T' else 'float'}" for x in values]
  text = onnx_node.encode(specs.parse(name, [], [], kinds), values)
  return importlib.import_module("onnx.helper").make_node(
    name,
    inputs.split(),
    [result],
    domain=onnx_node.domain(name),
    **{onnx_node.ATTR: text},
  )


def _work(
  nodes: Sequence[Any],
  inputs: Mapping[str, Any],
  library: pathlib.Path,
  threads: int,
) -> tuple[measure.Timer, Any]:
  """Returns a timer of a model's run, and its output y, which has the shape of x."""
  helper, runtime = map(importlib.import_module, ["onnx.helper", "onnxruntime"])

  def info(name: str, like: str = "x") -> Any:
    return helper.make_tensor_value_info(name, 1, inputs[like].shape)

  graph = helper.make_graph(
    nodes,
    "benchmark",
    [info(x, x) for x in inputs],
    [info("y")],
    value_info=[info(x.output[0]) for x in nodes[:-1] if x.domain],
  )
  opsets = {x.domain: 1 for x in nodes} | {"": 17}
  model = helper.make_model(
    graph,
    ir_version=8,
    opset_imports=[helper.make_opsetid(*x) for x in opsets.items()],
  )
  options = runtime.SessionOptions()
  options.intra_op_num_threads = threads
  # Otherwise one session's idle threads would slow the other down.
  options.add_session_config_entry("session.force_spinning_stop", "1")
  options.register_custom_ops_library(str(library))
  timers = []
  for _ in range(_SESSIONS):
    session = runtime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    for name, array in inputs.items():
      binding.bind_cpu_input(name, array)
    binding.bind_output("y")
    for _ in range(2):  # The second run moves the tensors into one block.
      session.run_with_iobinding(binding)
    timers.append(
      measure.timer(functools.partial(session.run_with_iobinding, binding))
    )
  turns = itertools.cycle(timers)
  return lambda: next(turns)(), binding.copy_outputs_to_cpu()[0]


def _compare(
  work: str,
  ours: tuple[measure.Timer, Any],
  peer: str,
  theirs: tuple[measure.Timer, Any],
) -> None:
  np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-4, atol=1e-5)
  measure.compare({work: ours[0]}, peer, theirs[0], _ROUNDS)


def _built(sources: Sequence[pathlib.Path], file: pathlib.Path) -> pathlib.Path:
  options = BuildOptions.parse(sources, cuda=False)
  return output.write(bundled.with_adapter(options, "onnxruntime"), file, "")


def _lite_op(folder: pathlib.Path) -> pathlib.Path | None:
  """Builds the peer, with headers from conda-forge."""
  prefix = folders.cache() / _HEADERS.replace("=", "-")
  headers = prefix / "include/onnxruntime/core/session"
  if not headers.exists() and shutil.which("micromamba"):
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.call(
      [
        "micromamba",
        "create",
        "-qy",
        "--no-deps",
        "-p",
        prefix,
        *channel,
        _HEADERS,
      ]
    )
  if not headers.exists():
    print(f"SKIPPED the lite custom op, as micromamba did not get {_HEADERS}.")
    return None
  source = pathlib.Path(__file__).with_name("onnxruntime_peer.cc")
  flags = ["-std=c++17", "-O3", "-march=native", "-shared", "-fPIC"]
  file = folder / "peer.so"
  subprocess.check_call(["g++", *flags, f"-I{headers}", source, "-o", file])
  return file


def _nodes(folder: pathlib.Path) -> None:
  if not (peer := _lite_op(folder)):
    return
  (source := folder / "times.cc").write_text(_TIMES)
  library = _built([source], folder / "times.so")
  make_node = importlib.import_module("onnx.helper").make_node
  for size, length in _CHAINS.items():
    names = ["x", *(f"t{i}" for i in range(length - 1)), "y"]
    steps = list(itertools.pairwise(names))
    inputs = {"x": np.ones(size, np.float32)}
    ours = [_ours("Times", x, y, k=0.999) for x, y in steps]
    theirs = [
      make_node("Times", [x], [y], domain="peer", k=0.999) for x, y in steps
    ]
    _compare(
      f"A chain of {length:,} on {size:,} floats",
      _work(ours, inputs, library, 1),
      'a "lite" custom op',
      _work(theirs, inputs, peer, 1),
    )


def _examples(folder: pathlib.Path) -> None:
  examples = _layout.WORKSPACE / "tf_ops/examples"
  sources = [examples / f"{x}/{x}.cc" for x in ("swiglu", "rms_norm")]
  library = _built(sources, folder / "examples.so")
  parse = importlib.import_module("onnx.parser").parse_graph
  random = np.random.default_rng(0)
  for name, formulas in _FORMULAS.items():
    ours = [_ours(f"Examples>{name}", "x w", "y", T="float32")]
    for shape in _SHAPES:
      shapes = {"x": shape, "w": shape if name == "SwiGlu" else shape[1:]}
      inputs = {
        k: random.standard_normal(x, np.float32) for k, x in shapes.items()
      }
      for threads, title in (1, "one thread"), (0, "all threads"):
        for peer, text in formulas.items():
          _compare(
            f"{name}, {shape[0]:,} by {shape[1]:,}, {title}",
            _work(ours, inputs, library, threads),
            peer,
            _work(
              parse(f"g () => () {{ {text} }}").node, inputs, library, threads
            ),
          )


def run() -> None:
  """Prints the table."""
  if not all(map(importlib.util.find_spec, ["onnx", "onnxruntime"])):
    print("\nSKIPPED ONNX Runtime, as this Python lacks onnx or onnxruntime.")
    return
  os.environ["ORT_DISABLE_TELEMETRY"] = "1"
  measure.table("ONNX Runtime")
  with tempfile.TemporaryDirectory() as folder:
    _nodes(pathlib.Path(folder))
    _examples(pathlib.Path(folder))
