"""`check_op`: compares an op with a reference, and with itself in each mode."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tf_opkit._check.compare import batches, hosts, modes
from tf_opkit._check.compare.sample import Arguments, Sample


def check_op(
  fn: Callable[..., Any],
  samples: Iterable[tuple[Any, ...] | dict[str, Any] | Arguments],
  reference: Callable[..., Any] | None = None,
  *,
  rtol: float | None = None,
  atol: float | None = None,
  gradients: bool | None = None,
) -> set[str]:
  """Checks that an op without state behaves as TensorFlow's built-in ops do.

  Args:
    fn: Calls the op.
    samples: Each is a tuple of arguments, a dict of keyword arguments, or an
      `Arguments` with both. Arrays, tensors and lists of numbers become tensors, in
      nests too. Ragged and sparse tensors are taken as they are. Python numbers and
      strings are left as attrs, unless a sample has only numbers.
    reference: Computes the right result from NumPy arrays. For a ragged result it
      may give nested lists, and for a sparse one a dense array.
    rtol: The relative tolerance of values. By default it depends on the type, and is
      wider for a result that may come from a GPU.
    atol: Their absolute tolerance, likewise.
    gradients: True requires a gradient, and False skips it. By default it is
      checked if there is one, with a warning if there is not. It is also taken with
      unknown shapes, in a loop, from sparse or missing gradients and, if those give a
      result, to the second order and in forward mode.

  Returns:
    The checks that ran, out of "reference", "tf.function", "gradient",
    "SavedModel", "XLA", "vectorized_map" and "GPU". The thread check always runs,
    and so does that of a portable op's `Batched()` or `Elementwise`.
    "GPU" is among them if a custom op ran there, on a real or the simulated one,
    and so did each op that has a GPU kernel. A warning names any that did not.
    A portable op is also compared in each of "JAX", "PyTorch", "LiteRT" and
    "ONNX Runtime" that is installed, on the CPU.

  Raises:
    AssertionError: A check failed. The message names it and the sample.
  """
  cases = [
    Sample(fn, i, arguments, rtol, atol) for i, arguments in enumerate(samples)
  ]
  if not cases:
    raise ValueError("check_op needs at least one sample.")
  if not tf.executing_eagerly():
    raise RuntimeError("Call check_op in eager mode. It makes its own graphs.")
  ran = {"tf.function", "SavedModel"} | ({"reference"} if reference else set())
  trained: set[object] = set()
  for sample in cases:
    modes.check_values(sample, reference)
    modes.check_functions(sample)
    modes.check_threads(sample)
    if has_gradient := gradients is not False and modes.check_gradient(
      sample, bool(gradients), trained
    ):
      ran.add("gradient")
    batches.check(sample, has_gradient)
    if modes.check_xla(sample):
      ran.add("XLA")
    if modes.check_vectorized(sample):
      ran.add("vectorized_map")
    ran |= hosts.check(sample, gradients is not False)
  if modes.check_gpu(cases):
    ran.add("GPU")
  if gradients and "gradient" not in ran:
    raise AssertionError(
      "gradients=True, but no sample has real or complex inputs and outputs."
    )
  modes.check_saved_model(cases)
  return ran
