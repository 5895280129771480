"""The ways of running an op, each of which must give the eager result."""

import contextlib
import functools
import re
import tempfile
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._check.compare import large
from tf_opkit._check.compare.sample import Sample, fail_on, has_gpu
from tf_opkit._check.core import (
  comparison,
  derivatives,
  shapes,
  threads,
  training,
)
from tf_opkit._load import registry
from tf_opkit._runtime.hosts import tensorflow_xla

_NO_XLA = re.compile("unsupported operations|No registered .* XLA")
_NO_VECTORIZING = re.compile("No pfor vectorization|No converter defined")


def _call_on(
  device: str, sample: Sample, inputs: Sequence[tf.Tensor]
) -> list[tf.Tensor]:
  """Makes an eager call, which must leave its inputs unchanged."""
  before = list(map(comparison.as_array, inputs))
  with tf.device(device):
    outputs = sample.call(inputs)
  fail_on(comparison.input_change(before, inputs))
  return outputs


def check_values(sample: Sample, reference: Callable[..., Any] | None) -> None:
  with sample.check("eager"):
    sample.expected = _call_on("CPU:0", sample, sample.tensors)
  if reference:
    with sample.check("reference"):
      given = sample.arguments(map(np.array, sample.tensors))
      found, wanted = sample.paired_with(reference(*given.args, **given.kwargs))
      sample.compare(found, wanted, "in the reference", on_cpu=True)


def check_functions(sample: Sample) -> None:
  for partial in shapes.PARTIAL:
    suffix = "" if partial == shapes.KNOWN else f" with {partial}"
    with sample.check(f"tf.function{suffix}"):
      function = sample.traced(partial)
      symbolic = function.get_concrete_function().structured_outputs
      fail_on(shapes.mismatch([y.shape for y in symbolic], sample.expected))
      sample.compare(function(sample.tensors), sample.expected)


def check_threads(sample: Sample) -> None:
  def on_cpu(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    with tf.device("CPU:0"):
      return sample.call(tensors)

  cases = [(functools.partial(on_cpu, sample.tensors), sample.expected)]
  # The other inputs may be outside the op's domain.
  with contextlib.suppress(tf.errors.OpError, ValueError):
    other = functools.partial(on_cpu, _other_inputs(sample))
    cases.append((other, other()))
  with sample.check("threads"):
    fail_on(threads.difference(cases, sample.tolerance(on_cpu=True)))
    large.check(sample)


def _other_inputs(sample: Sample) -> list[tf.Tensor]:
  """Returns inputs that differ from a sample's, so that a mix-up shows."""
  return [
    t * 0.5 if t.dtype.is_floating else tf.constant(np.flip(t), t.dtype)
    for t in sample.tensors
  ]


def lacks_xla_kernel(op: tf.Operation) -> bool:
  """Whether a node is of a custom op that XLA cannot compile."""
  kernels = registry.kernel_defs(op.type)
  is_custom = not hasattr(tf.raw_ops, op.type)
  has_one = any(b"XLA_" in kernel for kernel in kernels)
  portable = tensorflow_xla.served(op.type)
  return is_custom and (not has_one or bool(portable and portable.obstacle()))


def check_xla(sample: Sample) -> bool:
  with sample.check("XLA"):
    # Look first, as a failed compile would log an error.
    graph = sample.traced().get_concrete_function().graph
    if any(map(lacks_xla_kernel, graph.get_operations())):
      return False
    try:
      found = sample.traced(jit_compile=True)(sample.tensors)
    except tf.errors.OpError as error:
      if _NO_XLA.search(error.message):
        return False
      raise
    sample.compare(found, sample.expected)
  return True


def check_vectorized(sample: Sample) -> bool:
  if not sample.tensors:
    return False
  other = _other_inputs(sample)
  try:
    rows = [sample.expected, sample.call(other)]
    expected = [tf.stack(pair) for pair in zip(*rows, strict=True)]
  except tf.errors.OpError:
    other, expected = (
      sample.tensors,
      [tf.stack([y, y]) for y in sample.expected],
    )
  batch = [tf.stack(pair) for pair in zip(sample.tensors, other, strict=True)]
  mapped = tf.function(
    lambda rows: tf.vectorized_map(
      sample.call, rows, fallback_to_while_loop=False
    )
  )
  with sample.check("vectorized_map"):
    try:
      found = mapped.get_concrete_function(batch)(batch)
    except ValueError as error:
      if _NO_VECTORIZING.search(str(error)):
        return False
      raise
    sample.compare(found, expected)
  return True


def check_gpu(sample: Sample) -> bool:
  placed: dict[str, list[str]] = {}

  def note(
    name: str | bytes, inputs: Any, attrs: Any, outputs: Any, *_: Any, **__: Any
  ) -> None:
    op = tf.compat.as_str(name)
    if not hasattr(tf.raw_ops, op) and not op.startswith("_"):
      placed.setdefault(op, []).extend(tensor.device for tensor in outputs)

  device = "GPU:0" if has_gpu() else "CPU:0"
  with sample.check("GPU"):
    with tf.device(device):
      inputs = [
        tf.identity(t) if t.dtype != tf.string else t for t in sample.tensors
      ]
    with _tensorflow.op_callback(note):
      found = _call_on(device, sample, inputs)
    sample.compare(found, sample.expected, "on the CPU")
  for op in () if has_gpu() else placed:
    if _tensorflow.has_kernel(op, "GPU"):
      warnings.warn(
        f"The GPU kernel of {op} was not checked, as there is no GPU. Call "
        "testing.simulate_gpu() first, or pass --opkit-simulate-gpu to pytest.",
        stacklevel=3,
      )
  return any(
    "GPU" in device for devices in placed.values() for device in devices
  )


def check_saved_model(samples: Sequence[Sample]) -> None:
  module = tf.Module()
  module.functions = [sample.traced() for sample in samples]
  with tempfile.TemporaryDirectory() as folder, samples[0].check("SavedModel"):
    tf.saved_model.save(module, folder)
    loaded = tf.saved_model.load(folder)
  for sample, function in zip(samples, loaded.functions, strict=True):
    with sample.check("SavedModel"):
      sample.compare(function(sample.tensors), sample.expected)


def check_gradient(
  sample: Sample, required: bool, trained: set[object]
) -> bool:
  """`trained` collects the kinds of sample that have had the slow training checks."""
  with sample.check("gradient"):
    try:
      has_one = derivatives.check(sample.call, sample.tensors)
    except LookupError as error:
      if required or type(error) is not LookupError:
        raise
      warnings.warn(
        f"Gradients were not checked: {error}. Pass gradients=False.",
        stacklevel=3,
      )
      return False
    if has_one and sample.kind not in trained:
      trained.add(sample.kind)
      training.check(sample.call, sample.tensors)
    return has_one
