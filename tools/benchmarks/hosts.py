"""The portable SoftClip of `opkit new` in each other host, beside that host's own."""

import functools
import importlib
import importlib.util
import os
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tools.benchmarks import measure, memory

import tf_opkit.jax
import tf_opkit.torch

_SIZES = (8, 1_000_000, 16_000_000)
_CHAIN = 1000
_ROUNDS = 41


def _compare(
  work: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]
) -> None:
  measure.compare(
    {work: measure.timer(ours)}, peer, measure.timer(theirs), _ROUNDS
  )


def _torch(folder: pathlib.Path) -> None:
  torch = importlib.import_module("torch")
  root, peer = pathlib.Path(torch.__file__ or "").parent, folder / "peer.so"
  flags = ["-std=c++20", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
  source = pathlib.Path(__file__).with_name("torch_peer.cc")
  subprocess.check_call(
    [
      "g++",
      *flags,
      f"-I{root}/include",
      source,
      "-o",
      peer,
      f"-L{root}/lib",
      "-ltorch_cpu",
      "-lc10",
    ]
  )
  torch.ops.load_library(peer)
  torch.library.register_autograd(
    "peer::trained",
    lambda context, y_grad: (y_grad * context.saved_tensors[0], None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[0]),
  )
  ours = tf_opkit.torch.load_library(folder / "ops.so").hosted
  plain, trained = torch.ops.peer.plain.default, torch.ops.peer.trained.default
  cases = [
    (f"{n:,} floats", torch.randn(n), plain, "a native C++ op") for n in _SIZES
  ]
  leaf = torch.randn(8, requires_grad=True)
  cases.append(
    (
      "8 floats that need a gradient",
      leaf,
      trained,
      "one with `register_autograd`",
    )
  )
  for work, x, theirs, name in cases:
    _compare(
      f"PyTorch, {work}",
      functools.partial(ours, x, 3.0),
      name,
      functools.partial(theirs, x, 3.0),
    )


def _jax(folder: pathlib.Path) -> None:
  jax = importlib.import_module("jax")
  op = tf_opkit.jax.load_library(folder / "ops.so").hosted
  functions = (
    jax.jit(lambda x: op(x, 3.0)),
    jax.jit(lambda x: x / (1 + abs(x) / 3)),
  )
  for size in _SIZES:
    x = jax.random.normal(jax.random.key(0), [size])
    ours, theirs = (
      functools.partial(lambda f, x: f(x).block_until_ready(), f, x)
      for f in functions
    )
    _compare(f"JAX, {size:,} floats", ours, "the formula under `jit`", theirs)


def _litert(folder: pathlib.Path) -> None:
  litert = importlib.import_module("ai_edge_litert.interpreter")
  op = tf_opkit.load_library(folder / "ops.so").hosted

  def chain(step: Callable[[Any, Any], Any]) -> Any:
    module = tf.Module()
    module.f = tf.function(
      lambda x: functools.reduce(step, [x] * _CHAIN, x),
      [tf.TensorSpec([8])],
      autograph=False,
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
      [module.f.get_concrete_function()], module
    )
    converter.allow_custom_ops = True
    interpreter = litert.Interpreter(
      model_content=converter.convert(),
      experimental_delegates=[
        litert.load_delegate(str(folder / "delegate.so"))
      ],
      experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(
      interpreter.get_input_details()[0]["index"], np.ones(8, "f")
    )
    return interpreter.invoke

  ours, theirs = chain(lambda y, _: op(y, 3.0)), chain(tf.multiply)
  _compare(
    f"LiteRT, a chain of {_CHAIN:,} on 8 floats",
    ours,
    "the built-in MUL",
    theirs,
  )


def run() -> None:
  """Prints the table, for the hosts that this Python has."""
  env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
  with tempfile.TemporaryDirectory() as home:
    for line in [
      "new my_ops --portable --op Hosted",
      "build my_ops/my_ops/hosted.cc -o ops.so",
      "build my_ops/my_ops/hosted.cc -o delegate.so --litert",
    ]:
      command = [sys.executable, "-m", "tf_opkit", *line.split()]
      subprocess.run(
        command, cwd=home, env=env, check=True, capture_output=True
      )
    measure.table("A portable op in other hosts")
    for module, suite in {
      "torch": _torch,
      "jax": _jax,
      "ai_edge_litert": _litert,
    }.items():
      if importlib.util.find_spec(module):
        suite(pathlib.Path(home))
      else:
        print(f"SKIPPED {module}, which this Python lacks.", file=sys.stderr)
    memory.run(pathlib.Path(home))
