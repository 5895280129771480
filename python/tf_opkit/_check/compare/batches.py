"""Tests the batch of each portable op that a sample or its gradient calls."""

import copy
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_opkit._check.compare import hosts
from tf_opkit._check.compare.sample import Sample, fail_on
from tf_opkit._check.core import batches, comparison, derivatives
from tf_opkit._load import tensorflow
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.portable.batches import item_ranks


def _with_gradient(sample: Sample) -> Sample:
  """Returns a sample whose graph has the gradient's ops too."""
  places = [
    i for i, y in enumerate(sample.expected) if comparison.is_inexact(y)
  ]
  weights = derivatives.weights_for([sample.expected[i] for i in places])

  def call(tensors: Sequence[tf.Tensor]) -> Any:
    sources = list(filter(comparison.is_inexact, tensors))
    with tf.GradientTape() as tape:
      tape.watch(sources)
      outputs = sample.call(tensors)
    return tape.gradient([outputs[i] for i in places], sources, weights)

  vars(both := copy.copy(sample))["call"] = call
  return both


def _false_claim(call: Any) -> str:
  specs = [tf.TensorSpec(None, x.dtype) for x in call.inputs]
  function = tf.function(lambda *xs: call(*xs), specs, autograph=False)
  op, values = call.op, tensorflow_xla.attr_values(call.op, call.node)
  return batches.false_claim(
    op,
    lambda inputs: list(map(comparison.as_array, function(*inputs))),
    list(map(comparison.as_array, call.inputs)),
    item_ranks(op, op.signature.inputs, values),
    item_ranks(op, op.signature.outputs, values),
  )


def check(sample: Sample, has_gradient: bool) -> None:
  """Raises AssertionError if an op's items are not independent."""
  if not tensorflow.files:
    return
  with tf.device("CPU:0"):
    with sample.check("batch"):
      whole = _with_gradient(sample) if has_gradient else sample
      calls = [call for call in hosts.calls_in(whole) if call.op.batched]
    for call in calls:
      with sample.check(f"{call.op.name} batch"):
        fail_on(_false_claim(call))
