"""A short tour of the ops."""

import time

import tensorflow as tf

from tf_opkit import tutorial
from tf_opkit.examples import zero_out_grad_2, zero_out_op_2  # noqa: F401
from tf_opkit.fixtures import faults, test_ops


def main() -> None:
  """Runs each op and prints its result."""

  def labelled(label: str) -> tf.Tensor:
    with test_ops.kernel_labels({"KernelLabel": label}):
      return test_ops.kernel_label()

  traced = tf.function(labelled, autograph=False)
  for label in ("", "overload_1", "overload_2"):
    print(traced(label).numpy().decode())

  x = tf.constant([5.0, 4.0, 3.0, 2.0, 1.0])
  with tf.GradientTape() as tape:
    tape.watch(x)
    y = zero_out_op_2.zero_out(x)
  print(f"ZeroOut: {x} -> {y}, gradient {tape.gradient(y, x)}")

  a = tf.reshape(tf.range(4), [1, 1, 1, 4])
  print(f"CustomAdd: {a} + {10 * a} = {tutorial.custom_add(a, 10 * a)}")

  handle = test_ops.stub_resource_handle_op(shared_name="demo")
  print(f"Resource named: exists = {test_ops.resource_initialized_op(handle)}")
  test_ops.resource_create_op(handle)
  test_ops.resource_using_op(handle)
  print(
    f"Resource created: exists = {test_ops.resource_initialized_op(handle)}"
  )
  tf.raw_ops.DestroyResourceOp(resource=handle)
  print(
    f"Resource destroyed: exists = {test_ops.resource_initialized_op(handle)}"
  )

  print(f"DevicePlacement: {test_ops.device_placement_op().numpy().decode()}")

  try:
    faults.error(x, "the disk is on fire", code="DATA_LOSS")
  except tf.errors.DataLossError as error:
    print(f"Error: caught {type(error).__name__}: {error.message}")

  start = time.perf_counter()
  faults.delay(x, micros=200_000)
  print(
    f"Delay: asked for 200 ms, took {1e3 * (time.perf_counter() - start):.0f} ms"
  )
