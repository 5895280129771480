"""Reports a missing gradient, XLA kernel or vectorizing rule, from the executor."""

import functools
from typing import Any

import tensorflow as tf

from tf_opkit import _tensorflow
from tf_opkit._check.fuzz import advice
from tf_opkit._check.fuzz.child import user_code
from tf_opkit._check.fuzz.inputs import signature
from tf_opkit._check.fuzz.request import Request
from tf_opkit._runtime.portable import table

Finding = tuple[str, str, str]  # Its level, check and message.


def _may_be(
  op: signature.Signature, args: list[Any], wanted: list[tf.DType]
) -> bool:
  def types(arg: Any) -> list[int]:
    attr = op.attrs.get(arg.type_attr or arg.type_list_attr)
    return list(attr.allowed_values.list.type) or [1] if attr else [arg.type]

  return any(
    tf.as_dtype(number) in wanted for arg in args for number in types(arg)
  )


@functools.cache
def _make_xla_kernels() -> None:
  """TensorFlow does that when it first runs a function."""
  tf.function(lambda: tf.abs(-1.0), autograph=False)()


def _lacks_gradient(op: signature.Signature) -> bool:
  floats = [t for t in signature.TYPES if t.is_floating or t.is_complex]
  if not (_may_be(op, op.inputs, floats) and _may_be(op, op.outputs, floats)):
    return False
  # An op that is another's gradient needs its own only for second derivatives.
  others = table.ops_of(op.portable.code).values() if op.portable else ()
  if any(other.gradient == op.name for other in others):
    return False
  try:
    _tensorflow.gradient_function(op.name)
  except LookupError:
    return True
  return False


def missing(request: Request, name: str) -> list[Finding]:
  """Returns the warnings that need no call."""
  user_code.run_imports(request)
  _make_xla_kernels()
  op = signature.Signature(name)
  if not op.kernels:
    return [("warning", "no-kernel", "It has no kernel.")]
  found = {}
  if types := op.types_without_kernel():
    found["no-kernel"] = (
      f"It declares types that no kernel takes: {', '.join(types)}."
    )
  if _lacks_gradient(op):
    found["no-gradient"] = "It has no gradient."
  if op.inputs and op.outputs and not op.op_def.is_stateful:
    numeric = not _may_be(
      op, [a for a in op.inputs + op.outputs if a.type], [tf.string, tf.variant]
    )
    has_xla = any("XLA" in kernel.device_type for kernel in op.kernels)
    if numeric and (op.portable.obstacle() if op.portable else not has_xla):
      found["no-xla-kernel"] = (
        "It has no XLA kernel, so jit_compile=True fails."
      )
    if not _tensorflow.is_vectorized(name):
      found["no-vectorizing-rule"] = (
        "It has no vectorising rule, so tf.vectorized_map loops."
      )
  return [("warning", k, advice.added(name, k, v)) for k, v in found.items()]
