"""Runs portable ops on a real GPU, in the framework that the command line names.

tools/cuda_tests.py starts it. Given "cpu" too, it tries itself with no GPU.
"""

import importlib
import importlib.util
import sys

import numpy as np

from tests.portable import expected, library

SKIPPED = 77


def in_jax(jax, device):
  if device != "cpu" and jax.default_backend() != "gpu":
    return None

  def run(function, x):
    y = jax.jit(function)(x)
    assert y.device.platform == device.replace("cuda", "gpu")
    return y

  return (
    jax.numpy.asarray,
    run,
    lambda f, x: run(jax.grad(lambda x: f(x).sum()), x),
  )


def in_torch(torch, device):
  if device != "cpu" and not torch.cuda.is_available():
    return None
  if device != "cpu":
    torch.cuda.set_stream(torch.cuda.Stream())

  def tensor(x):
    return torch.tensor(x, device=device)

  def run(function, x):
    y = function(tensor(x))
    assert y.device.type == device
    return y.cpu()

  return tensor, run, lambda f, x: run(torch.func.grad(lambda x: f(x).sum()), x)


def main(host, device="cuda"):
  adapt = {"jax": in_jax, "torch": in_torch}[host]
  if not (
    importlib.util.find_spec(host)
    and (found := adapt(importlib.import_module(host), device))
  ):
    print(f"There is no {host} with a GPU.")
    sys.exit(SKIPPED)
  tensor, run, gradient = found
  file = (
    library.path("everywhere")
    if device == "cpu"
    else library.with_gpu_kernels()
  )
  ops = importlib.import_module(f"tf_opkit.{host}").load_library(file)
  for case, value, slope in expected.CASES.values():
    expected.close(
      run(function := lambda x, f=case: f(ops, x, tensor), expected.X), value
    )
    expected.close(gradient(function, expected.X), slope)
  x = np.random.default_rng(0).normal(size=(1000, 3001)).astype(np.float32)
  expected.close(
    run(lambda x: ops.turn(ops.cube(x + 1)) * 2, x),
    2 * ((x + 1) ** 3).clip(0).T,
  )
  print(f"{host} passed on {device}.")


if __name__ == "__main__":
  main(*sys.argv[1:])
