"""Turns a TensorFlow function into a formula, so that other hosts can run it."""

import functools
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._bench.formula import (
  OPERATORS,
  Formula,
  PortableOp,
  UntranslatableError,
  Value,
)
from tf_opkit._load import tensorflow
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.opdef import signatures
from tf_opkit._runtime.portable import gradients

# The step for each op that takes only tensors.
_PLAIN = {
  **{
    name: signatures.function_name(name)
    for name in (
      *("Abs", "Sign", "Floor", "Ceil", "Round", "Maximum", "Minimum", "Pow"),
      *(
        "Exp",
        "Expm1",
        "Log",
        "Log1p",
        "Sqrt",
        "Rsqrt",
        "Square",
        "Erf",
        "Erfc",
      ),
      *("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Atan", "Atan2", "Neg"),
      *("Sigmoid", "Softplus", "Relu", "Relu6", "Elu", "Selu", "Reciprocal"),
      *("Add", "Sub", "Mul", "StopGradient", "ZerosLike", "OnesLike"),
    )
  },
  **{"AddV2": "add", "RealDiv": "truediv", "SelectV2": "where"},
  **{"Less": "lt", "LessEqual": "le", "Greater": "gt", "GreaterEqual": "ge"},
  **{"Equal": "eq", "NotEqual": "ne", "LogicalNot": "invert"},
  **{"LogicalAnd": "and_", "LogicalOr": "or_"},
}


def _slices(node: Any, begin: Any, end: Any, strides: Any) -> tuple[Any, ...]:
  """Returns the index that made a StridedSlice."""

  def item(axis: int, start: int, stop: int, step: int) -> Any:
    def has(mask: str) -> bool:
      return bool(node.get_attr(f"{mask}_mask") >> axis & 1)

    if has("ellipsis") or has("new_axis"):
      return ... if has("ellipsis") else None
    if has("shrink_axis"):
      return start
    return slice(
      None if has("begin") else start, None if has("end") else stop, step
    )

  return tuple(map(item, range(len(begin)), begin, end, strides))


class _Translator:
  def __init__(self, function: Any) -> None:
    count = len(function.inputs) - len(function.captured_inputs)
    self.formula = Formula(count)
    self._known: dict[str, Any] = {
      x.name: Value(i) for i, x in enumerate(function.inputs[:count])
    }
    for outer, inner in function.graph.captures:
      if inner.dtype != tf.resource:
        self._known[inner.name] = np.asarray(outer)
    self._results = functools.cache(self._portable_op)

  def value(self, tensor: tf.Tensor) -> Any:
    """Returns a Value, or the array of a constant."""
    if tensor.name not in self._known:
      constant = tf.get_static_value(tensor)
      self._known[tensor.name] = (
        self._step(tensor) if constant is None else np.asarray(constant)
      )
    return self._known[tensor.name]

  def _constant(self, tensor: tf.Tensor) -> Any:
    if isinstance(value := self.value(tensor), Value):
      raise UntranslatableError("it computes an axis or a size from its data")
    return value.tolist()

  def _portable_op(self, node: Any) -> list[Value]:
    op = tensorflow_xla.served(node.type)
    assert op
    file, signature = tensorflow.files[op.code._handle], op.signature
    path = pathlib.Path(file.path)
    if not (
      file.is_portable and path.exists() and path.read_bytes() == file.data
    ):
      raise UntranslatableError(f"{path.name} is not portable, or has changed")
    values = tensorflow_xla.attr_values(op, node.node_def)
    inputs, args = (
      gradients.grouped(signature.inputs, values, list(node.inputs)),
      [],
    )
    for arg in signature.inputs:
      read = self._constant if arg.name in op.constants else self.value
      tensors = list(map(read, inputs[arg.name]))
      args.append(tensors if arg.is_list else tensors[0])
    result = self.formula.add(
      PortableOp(file.path, signatures.function_name(op.name)),
      *args,
      **{signatures.identifier(x): values[x] for x in signature.given_attrs},
    )
    add, outputs = functools.partial(self.formula.add, "getitem"), list[Value]()
    for index, arg in enumerate(signature.outputs):
      output = add(result, index) if signature.outputs[1:] else result
      items = (add(output, i) for i in range(len(arg.types(values))))
      outputs += items if arg.is_list else [output]
    return outputs

  def _step(self, tensor: tf.Tensor) -> Any:
    node, add, value = tensor.op, self.formula.add, self.value
    inputs, index, attr = list(node.inputs), tensor.value_index, node.get_attr
    if tensorflow_xla.served(node.type):
      return self._results(node)[index]
    if name := _PLAIN.get(node.type):
      args = list(map(value, inputs))
      if name in OPERATORS:
        args = [
          x.item() if isinstance(x, np.ndarray) and not x.ndim else x
          for x in args
        ]
      return add(name, *args)
    match node.type:
      case "Identity" | "IdentityN" | "EnsureShape":
        return value(inputs[index])
      case "Cast":
        return add("astype", value(inputs[0]), tensor.dtype.name)
      case "SquaredDifference":
        return add("square", add("sub", *map(value, inputs)))
      case "LeakyRelu":
        return add("leaky_relu", value(inputs[0]), attr("alpha"))
      case "Softmax" | "LogSoftmax":
        return add(signatures.function_name(node.type), value(inputs[0]), -1)
      case "Sum" | "Mean" | "Prod" | "Max" | "Min":
        axes = tuple(np.atleast_1d(self._constant(inputs[1])).tolist())
        options = {"axis": axes, "keepdims": attr("keep_dims")}
        return add(node.type.lower(), value(inputs[0]), **options)
      case "Cumsum" if not (attr("exclusive") or attr("reverse")):
        return add("cumsum", value(inputs[0]), axis=self._constant(inputs[1]))
      case "Reshape" | "ExpandDims" | "Squeeze" if (
        tensor.shape.is_fully_defined()
      ):
        return add("reshape", value(inputs[0]), tuple(tensor.shape))
      case "Transpose":
        return add("transpose", value(inputs[0]), self._constant(inputs[1]))
      case "StridedSlice":
        key = _slices(node, *map(self._constant, inputs[1:]))
        return add("getitem", value(inputs[0]), key)
      case "Split":
        axis = self._constant(inputs[0]) % tensor.shape.rank
        part = slice(
          index * tensor.shape[axis], (index + 1) * tensor.shape[axis]
        )
        return add("getitem", value(inputs[1]), (*[slice(None)] * axis, part))
      case "ConcatV2":
        axis = self._constant(inputs.pop())
        return add("concat", list(map(value, inputs)), axis=axis)
      case "Pack":
        return add("stack", list(map(value, inputs)), axis=attr("axis"))
      case "GatherV2" if not attr("batch_dims"):
        axis = self._constant(inputs.pop()) % inputs[0].shape.rank
        return add("take", *map(value, inputs), axis=axis)
      case "MatMul" if not (attr("transpose_a") or attr("transpose_b")):
        return add("matmul", *map(value, inputs))
      case "Einsum":
        return add("einsum", attr("equation").decode(), *map(value, inputs))
    raise UntranslatableError(f"only TensorFlow has its {node.type}")


def traced(function: Callable[..., Any], tensors: Sequence[tf.Tensor]) -> Any:
  """Returns the graph function of `function(tensors)`."""
  try:
    return tf.function(
      lambda *xs: function(xs), autograph=False
    ).get_concrete_function(*tensors)
  except Exception as error:  # It is the user's code, which works eagerly.
    raise UntranslatableError(
      f"it runs only eagerly ({error!r:.100})"
    ) from None


def formula_of(concrete: Any) -> Formula:
  """Returns what a `traced` function does, or raises UntranslatableError."""
  translator = _Translator(concrete)
  try:
    results = list(map(translator.value, concrete.outputs))
  except RecursionError:
    raise UntranslatableError("it has too many steps") from None
  translator.formula.result = results
  return translator.formula
