"""Keeps the shape functions that were registered from Python."""

import re

from tf_opkit._port.python.module import Module, Use

# Every generated op function calls `_apply_op_helper` to add its op to a graph, so
# patching that also covers functions that another module has already imported.
_HELPER = '''\
def {name}(op_type):
  """Stands in for RegisterShape. With SetShapeFn in C++, it is not needed."""
  from tensorflow.python.framework import op_def_library

  def register(shape_function):
    apply_op = op_def_library._apply_op_helper

    def apply_with_shapes(op_type_name, *args, **kwargs):
      result = apply_op(op_type_name, *args, **kwargs)
      if op_type_name == op_type:
        op = result[2]
        for output, shape in zip(op.outputs, shape_function(op)):
          output.set_shape(shape)
      return result

    op_def_library._apply_op_helper = apply_with_shapes
    return shape_function

  return register
'''
_NO_EFFECT = re.compile(
  r"\s*\(\s*(None|[\w.]*\b(call_cpp_shape_fn|unknown_shape))\s*\)"
)
_COMMON = "tensorflow.python.framework.common_shapes."
_FUNCTIONS = {
  f"{_COMMON}scalar_shape": "(lambda op: [[]])",
  f"{_COMMON}unchanged_shape": "(lambda op: [op.inputs[0].shape])",
}
_CONSTRUCTOR = re.compile(r"tensorflow\..*tensor_shape\.(scalar|vector|matrix)")
_VALUE = re.compile(r"(?<!dims)\[-?\w+\]\.value\b")


def _fix_call(module: Module, use: Use) -> None:
  source = module.source
  if no_effect := _NO_EFFECT.match(module.code, module.call_end(use.end)):
    new = "" if module.indent(use.start) == "" else "pass"
    advice = "RegisterShape is gone, and this call had no effect."
    is_alone = module.statement_end(use.start, "\n") == no_effect.end()
    source.replace(
      use.start, no_effect.end(), new if is_alone else "pass", advice
    )
  else:
    helper = module.define_function("_register_shape", _HELPER, use.start)
    advice = "RegisterShape is gone. A helper now sets these static shapes."
    source.replace(use.start, use.end, helper, advice)


def fix(module: Module) -> None:
  """Replaces RegisterShape, and reports what shape functions can no longer use."""
  source = module.source
  if (
    "RegisterShape" not in module.code and "_register_shape" not in module.code
  ):
    return
  for each in module.imports:
    kept = [x for x in each.names if x.name != "RegisterShape"]
    if kept != each.names and each.names[0].package.startswith("tensorflow"):
      source.replace(each.start, each.end, "; ".join(map(str, kept)) or "pass")
  for use in module.uses:
    if use.dotted.endswith(".RegisterShape"):
      _fix_call(module, use)
    elif new := _FUNCTIONS.get(use.dotted):
      source.replace(use.start, use.end, new, f"{use.dotted} is gone.")
    elif _CONSTRUCTOR.fullmatch(use.dotted):
      source.report_unfixed(
        use.start, f"{use.dotted} is gone. Write tf.TensorShape([...])."
      )
  for found in _VALUE.finditer(module.code):
    advice = (
      "A shape's dimension is now an int or None. If this is a dimension, drop "
      ".value."
    )
    source.report_unfixed(found.start(), advice)
