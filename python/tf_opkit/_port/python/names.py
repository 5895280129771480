"""TensorFlow 1's Python names, and what became of them."""

import functools

_V1 = "tensorflow.compat.v1"
_OPS = "tensorflow.python.framework.ops"

# Functions that load or register an op, and were renamed with no change in meaning.
_MOVED = {
  "tensorflow.NoGradient": "tensorflow.no_gradient",
  "tensorflow.NotDifferentiable": "tensorflow.no_gradient",
  "tensorflow.contrib.util.loader": "tensorflow.python.framework.load_library",
  "tensorflow.load_file_system_library": f"{_V1}.load_file_system_library",
  "tensorflow.resource_loader": f"{_V1}.resource_loader",
  "tensorflow.user_ops.my_fact": f"{_V1}.user_ops.my_fact",
  f"{_OPS}.IndexedSlices": "tensorflow.IndexedSlices",
  f"{_OPS}.Tensor": "tensorflow.Tensor",
}

# The most common names that only `tf.compat.v1` has.
_ONLY_V1 = frozenset(
  """
  AUTO_REUSE ConfigProto Dimension GPUOptions GraphDef GraphKeys InteractiveSession
  Print Session add_to_collection app arg_max arg_min assign assign_add assign_sub
  ceil check_numerics colocate_with cross div diag erf flags get_collection
  get_default_graph get_default_session get_variable get_variable_scope gfile
  global_variables global_variables_initializer initialize_all_variables is_finite
  is_nan layers local_variables_initializer log log1p logging matrix_determinant
  matrix_inverse mod placeholder placeholder_with_default py_func random_crop
  random_normal random_shuffle random_uniform reciprocal reset_default_graph rsqrt
  scatter_add scatter_update segment_sum set_random_seed sparse_placeholder
  sparse_tensor_to_dense sparse_to_dense squared_difference to_double to_float
  to_int32 to_int64 trainable_variables truncated_normal
  truncated_normal_initializer unsorted_segment_sum variable_scope
  test.compute_gradient_error test.get_temp_dir train.AdamOptimizer
  train.GradientDescentOptimizer train.MomentumOptimizer train.Saver
  """.split()  # noqa: SIM905
)


@functools.lru_cache(maxsize=4096)
def moved(dotted: str) -> str | None:
  """Returns the new full name, if this name or its parent module has moved."""
  parts = dotted.split(".")
  for size in range(2, len(parts) + 1):
    if new := _MOVED.get(".".join(parts[:size])):
      return ".".join([new, *parts[size:]])
  return None


def is_only_v1(dotted: str) -> bool:
  """Whether a name exists only in `tf.compat.v1`, so `tf_upgrade_v2` rewrites it."""
  parts = dotted.split(".")[1:3]
  return bool(parts) and (parts[0] in _ONLY_V1 or ".".join(parts) in _ONLY_V1)


def removal_advice(dotted: str) -> str:
  """Returns the advice for a name that nothing replaces."""
  return (
    f"TensorFlow 2 has no {dotted}. Copy what you need of it, or stop using it."
  )
