"""How much memory a process gains in 10,000 calls of a portable op, in each way."""

import gc
import importlib
import importlib.util
import os
import pathlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tf_opkit
import tf_opkit.jax
import tf_opkit.torch

_CALLS = 10_000
_X = np.ones([4, 3], np.float32)
_SOURCE = """#include "opkit/op.h"
void Mirror(opkit::Input<float> x, opkit::Output<float> y, float k) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = k * x[x.size() - 1 - i];
}
OPKIT_OP("Mirror").Input("x: float").Output("y: float").Attr("k: float = 2")
    .Shape(opkit::SameAsInput).Gradient("MirrorGrad").Kernels(Mirror);
OPKIT_OP("MirrorGrad").Input("y_grad: float").Output("x_grad: float").Attr("k: float")
    .Shape(opkit::SameAsInput).Kernels(Mirror);
"""
_Ways = tuple[Any, dict[str, Callable[[Any], Any]]]


def _tensorflow(library: pathlib.Path) -> _Ways:
  op = tf_opkit.load_library(library).mirror

  def gradient(x: Any) -> Any:
    with tf.GradientTape() as tape:
      tape.watch(x)
      y = op(x)
    return tape.gradient(y, x)

  return tf.constant(_X), {
    "eager": op,
    "gradient": gradient,
    "graph": tf.function(gradient, autograph=False),
    "XLA": tf.function(gradient, autograph=False, jit_compile=True),
  }


def _jax(library: pathlib.Path) -> _Ways:
  jax = importlib.import_module("jax")
  op = tf_opkit.jax.load_library(library).mirror
  gradient = jax.grad(lambda x: op(x).sum())
  return jax.numpy.array(_X), {
    "eager": op,
    "grad": gradient,
    "vmap": jax.vmap(op),
    "vmap of grad": jax.vmap(gradient),
    "jit": jax.jit(gradient),
  }


def _torch(library: pathlib.Path) -> _Ways:
  torch = importlib.import_module("torch")
  op = tf_opkit.torch.load_library(library).mirror
  return torch.tensor(_X, requires_grad=True), {
    "eager": lambda x: op(x.detach()),
    "backward": lambda x: op(x).sum().backward(),
    "func.grad": torch.func.grad(lambda x: op(x).sum()),
    "vmap": torch.vmap(op),
    "autocast": torch.autocast("cpu")(lambda x: op(x.bfloat16())),
    "compile": torch.compile(lambda x: op(x), backend="aot_eager"),
  }


def _bytes_after(calls: int, function: Callable[[Any], Any], x: Any) -> int:
  for _ in range(calls):
    function(x)
  gc.collect()
  pages = pathlib.Path("/proc/self/statm").read_text().split()[1]
  return int(pages) * os.sysconf("SC_PAGE_SIZE")


def run(folder: pathlib.Path) -> None:
  """Prints the table, for the hosts that this Python has. It builds in `folder`."""
  (source := folder / "mirror.cc").write_text(_SOURCE)
  library = pathlib.Path(tf_opkit.build_library(source, folder / "mirror.so"))
  print(
    f"\n### Memory\n\n| Host | Call | Growth in {_CALLS:,} |\n|---|---|---|"
  )
  for host, find in {
    "tensorflow": _tensorflow,
    "jax": _jax,
    "torch": _torch,
  }.items():
    if not importlib.util.find_spec(host):
      print(f"SKIPPED {host}, which this Python lacks.", file=sys.stderr)
      continue
    x, ways = find(library)
    for name, function in ways.items():
      before = _bytes_after(1000, function, x)
      growth = _bytes_after(_CALLS, function, x) - before
      print(f"| {host} | {name} | {growth / 1e6:.2f} MB |", flush=True)
