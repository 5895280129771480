"""What an OpDef and its kernels say about the calls that an op takes."""

import itertools
import re
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import kernel_def_pb2

from tf_opkit import _tensorflow
from tf_opkit._check.fuzz.inputs import calls
from tf_opkit._load import registry
from tf_opkit._runtime.hosts import tensorflow_xla
from tf_opkit._runtime.opdef import signatures

# The types that we can make values of, the most useful first.
TYPES = [
  tf.as_dtype(name)
  for name in """float32 int32 float64 int64 string bool uint8 int8 int16 uint16 uint32
    uint64 float16 bfloat16 complex64 complex128 qint8 quint8 qint16 quint16
    qint32""".split()  # noqa: SIM905
]


def _types(attr_value: Any) -> set[tf.DType]:
  return set(map(tf.as_dtype, attr_value.list.type))


class Signature:
  """One op.

  Attributes:
    op_def: Its OpDef.
    kernels: Its KernelDefs.
    device: The type of device whose kernels are to run.
    given_attrs: The attrs that a caller gives, and not inferred from inputs.
    fails: Whether its docs say that failing is its job.
    waits: Whether they say that waiting is.
    portable: Its declaration, if it is a portable op.
  """

  def __init__(self, op: str, docs: str = "", device: str = "CPU") -> None:
    """`docs` come from the library, as TensorFlow's registry drops them."""
    self.op_def = op_def = _tensorflow.op_def(op)
    self.name, self.docs, self.device = op, docs, device
    self.inputs, self.outputs = list(op_def.input_arg), list(op_def.output_arg)
    self.attrs = {attr.name: attr for attr in op_def.attr}
    self.kernels = list(
      map(kernel_def_pb2.KernelDef.FromString, registry.kernel_defs(op))
    )
    inferred = {
      name
      for arg in self.inputs
      for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)
    }
    self.given_attrs = [
      attr for attr in op_def.attr if attr.name not in inferred
    ]
    self.portable = tensorflow_xla.served(op)
    self.is_deprecated = op_def.HasField("deprecation")
    marks = re.findall(r"@opkit (\w+)", docs)
    self.fails, self.waits = "fails" in marks, "waits" in marks

  def handle_types(self, args: list[Any]) -> list[tf.DType]:
    """Returns the resource and variant types among inputs or outputs."""
    return [
      t
      for t in calls.HANDLE_TYPES
      if any(arg.type == t.as_datatype_enum for arg in args)
    ]

  def obstacle(self) -> str:
    """Says why the op cannot be called, or returns ""."""
    if not self.own_kernels():
      return f"it has no {self.device} kernel without a label"
    if any(arg.is_ref for arg in self.inputs + self.outputs):
      return "it has a reference input or output, which eager mode lacks"
    if any("func" in attr.type for attr in self.given_attrs):
      return "it takes a function"
    if not signatures.has_function(self.name):
      return "it has no Python function"
    if not self.typings():
      return "its kernels take no type that we can make"
    return ""

  @property
  def is_dropped(self) -> bool:
    """Whether TensorFlow takes each of its nodes for dead code."""
    is_marker = self.name in ("NoOp", "ControlTrigger")
    return not (self.outputs or self.op_def.is_stateful or is_marker)

  def own_kernels(self) -> list[Any]:
    """Returns the kernels for `device`."""
    types = ("CPU", "DEFAULT") if self.device == "CPU" else (self.device,)
    return [k for k in self.kernels if k.device_type in types and not k.label]

  def _allowed(self, kernel: Any) -> dict[str, set[tf.DType]]:
    limits = {c.name: _types(c.allowed_values) for c in kernel.constraint}
    declared = {
      name: _types(attr.allowed_values) or set(TYPES)
      for name, attr in self.attrs.items()
      if "type" in attr.type
    }
    return {
      name: types & limits.get(name, types) for name, types in declared.items()
    }

  def typings(self) -> list[dict[str, tf.DType]]:
    """Returns values of the type attrs that reach every type of every kernel."""
    found = {}
    for kernel in self.own_kernels():
      allowed = self._allowed(kernel)
      choices = [[t for t in TYPES if t in types] for types in allowed.values()]
      if all(choices):
        first = [types[0] for types in choices]
        for row in [first, *itertools.zip_longest(*choices)]:
          types = [t or default for t, default in zip(row, first, strict=True)]
          found[tuple(map(TYPES.index, types))] = dict(
            zip(allowed, types, strict=True)
          )
    return [found[key] for key in sorted(found)]

  def has_kernel_for(self, typing: dict[str, tf.DType]) -> bool:
    """Whether a kernel takes those values of the type attrs."""
    return any(
      all(typing[name] in types for name, types in self._allowed(x).items())
      for x in self.own_kernels()
    )

  def types_without_kernel(self) -> list[str]:
    """Returns each declared type that no kernel takes, as "T=float64"."""
    allowed = [
      self._allowed(k) for k in self.kernels if "XLA" not in k.device_type
    ]
    return [
      f"{name}={dtype.name}"
      for name, attr in self.attrs.items()
      for dtype in sorted(_types(attr.allowed_values), key=str)
      if not any(dtype in types[name] for types in allowed)
    ]
