"""How to fix each kind of defect, in a classic op and in a portable op."""

from tf_opkit._runtime.hosts import tensorflow_xla

# By check: for a classic op, and for a portable one.
_ADVICE = {
  "input-changed": (
    "To reuse a buffer, use forward_input_or_allocate_output.",
    "Write only to outputs. To reuse a buffer, declare .InPlace().",
  ),
  "never-runs": ("Add .SetIsStateful().", "Add .Stateful()."),
  "no-gradient": (
    "Name the module that registers one with --import, or call tf.no_gradient.",
    "Name its op with .Gradient(), or name each constant with .NoGradient().",
  ),
  "no-shape-function": (
    "Add .SetShapeFn().",
    "Add a .Shape() rule, with opkit::kUnknown for a size that the data sets.",
  ),
  "no-vectorizing-rule": (
    "",
    "If each element depends only on those in its own place, declare "
    ".Shape(opkit::Elementwise). If rows are independent, declare .Batched().",
  ),
  "nondeterministic": (
    "Add .SetIsStateful(), or remove the state.",
    "Add .Stateful(), or remove the state.",
  ),
  "race": (
    "They share one kernel, so keep scratch memory out of its members, or hold a "
    "mutex.",
    "Take scratch memory from context.Temporary(), and keep what lasts in an "
    "opkit::State.",
  ),
}


def added(op: str, check: str, message: str) -> str:
  """Returns a finding's message, followed by advice on how to fix it."""
  classic, portable = _ADVICE.get(check, ("", ""))
  advice = portable if tensorflow_xla.served(op) else classic
  return f"{message} {advice}".rstrip()
