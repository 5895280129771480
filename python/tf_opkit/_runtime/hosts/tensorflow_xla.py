"""Gives portable ops a kernel for TensorFlow's XLA.

The kernel is there from the load on, so it does not matter when a function is traced.
The adapter is found or built only when XLA compiles an op.
"""

import ctypes
import functools
import math
import struct
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from tensorflow.core.framework import kernel_def_pb2, node_def_pb2

from .. import system
from ..opdef import attrs, wire
from ..portable import abi, shapes
from ..portable.portable_op import Op

_INVALID_ARGUMENT = 3
_UNIMPLEMENTED = 12  # On this, automatic clustering runs the op without XLA.
_Create = ctypes.CFUNCTYPE(c_void_p, c_void_p)
_Compute = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)

# Listing all kernels takes about as long as asking for those of this many ops.
_MANY_OPS = 16

# Each op and what loads its adapter, by TensorFlow's name for the op.
_ops: dict[str, tuple[Op, Callable[[], ctypes.CDLL]]] = {}
_compiled: set[str] = set()  # The ops that an adapter has been given.
_node_defs: dict[int, bytes] = {}  # By the number that stands for a kernel.
_numbers: dict[bytes, int] = {}  # The inverse.
_callbacks: list[object] = []
_compiling = threading.Lock()


class _Buffer(ctypes.Structure):
  _fields_ = (("data", c_void_p), ("size", c_size_t))


@functools.cache
def _function(name: str, result: Any) -> Any:
  """Returns a function of the C API. Each is in either of two libraries."""
  for library in map(system.if_loaded, system.TENSORFLOW_LIBRARIES):
    if function := getattr(library, f"TF_{name}", None):
      function.restype = result
      return function
  raise LookupError(f"This TensorFlow lacks TF_{name}")


def _do(name: str, *arguments: Any, result: Any = None) -> Any:
  found = _function(name, result)(*arguments)
  return c_void_p(found) if result is c_void_p else found


def _with_status(name: str, *arguments: Any, result: Any = None) -> Any:
  status = _do("NewStatus", result=c_void_p)
  found = _do(name, *arguments, status, result=result)
  _do("DeleteStatus", status)
  return found


def _ask(function: Any, *arguments: Any) -> None:
  function.restype = c_char_p
  if message := function(*arguments):
    raise ValueError(message.decode(errors="replace"))


def _read_buffer(name: str, *arguments: Any) -> bytes:
  """Calls a function of the C API that returns a TF_Buffer."""
  handle = _with_status(name, *arguments, result=c_void_p)
  buffer = _Buffer.from_address(handle.value)
  data = ctypes.string_at(buffer.data, buffer.size)
  _do("DeleteBuffer", handle)
  return data


def _create(construction: int) -> int:
  whole = node_def_pb2.NodeDef.FromString(
    _read_buffer("OpKernelConstruction_GetNodeDef", c_void_p(construction))
  )
  own = {name: value for name, value in whole.attr.items() if name[0] != "_"}
  data = node_def_pb2.NodeDef(attr=own).SerializeToString(deterministic=True)
  with _compiling:
    number = _numbers.setdefault(data, len(_numbers) + 1)
    _node_defs[number] = data
  return number


def _value(attr: attrs.Attr, proto: Any) -> Any:
  def read(item: Any) -> Any:
    if attr.kind == "shape":
      return None if item.unknown_rank else tuple(dim.size for dim in item.dim)
    return attrs.TYPE_NAMES[item] if attr.kind == "type" else item

  field = attr.kind if attr.kind in ("shape", "type") else attr.kind[0]
  if attr.is_list:
    return list(map(read, getattr(proto.list, field)))
  return read(getattr(proto, field))


def attr_values(op: Op, node_def: Any) -> dict[str, Any]:
  """Returns a node's attrs, as attrs.py has them."""
  return {k: _value(x, node_def.attr[k]) for k, x in op.signature.attrs.items()}


def _shape(context: c_void_p, index: int) -> list[int]:
  _with_status("GetInput", context, index, ctypes.byref(tensor := c_void_p()))
  rank = _do("NumDims", tensor, result=c_int)
  shape = [_do("Dim", tensor, axis, result=c_int64) for axis in range(rank)]
  _do("DeleteTensor", tensor)
  return shape


def _constants(
  adapter: ctypes.CDLL, context: c_void_p, inputs: Mapping[int, Sequence[int]]
) -> tuple[dict[int, list[int]], list[ValueError]]:
  """Returns the values that XLA knows at compile time, and errors for the rest."""
  found, errors = {}, []
  for index, shape in inputs.items():
    if shape[1:] or (count := math.prod(shape)) > abi.MAX_RANK:
      continue  # The rule will refuse its shape.
    values = (c_int64 * count)()
    try:
      _ask(
        adapter.opkit_xla_constant, context, index, len(shape), count, values
      )
      found[index] = list(values)
    except ValueError as error:
      errors.append(error)
  return found, errors


def _compile(
  name: str, adapter: ctypes.CDLL, device: bytes, kernel: int, context: c_void_p
) -> None:
  op, given = _ops[name][0], node_def_pb2.NodeDef.FromString(_node_defs[kernel])
  signature = op.signature
  values = attr_values(op, given)
  op.check(values)
  args = [arg for arg in signature.inputs for _ in arg.types(values)]
  inputs = [_shape(context, index) for index in range(len(args))]
  constants, errors = _constants(
    adapter,
    context,
    {i: inputs[i] for i, x in enumerate(args) if x.name in op.constants},
  )
  outputs = shapes.infer(op, values, inputs, constants)
  if errors and not all(map(shapes.is_whole, outputs)):
    raise errors[0]
  shapes.require_whole(outputs)
  # For tf_ops/portable/xla/tensorflow.cc.
  config = [
    name,
    signature.node_def(values),
    len(inputs),
    len(inputs + outputs),
  ]
  sizes = [(5, struct.pack(f"{len(x)}q", *x)) for x in inputs + outputs]
  node = node_def_pb2.NodeDef(
    name=name.replace(">", "_"),
    op="XlaCustomCallV2",
    input=[x.name for x in args],
  )
  node.attr["call_target_name"].s = target = f"opkit_{name}".encode()
  node.attr["backend_config"].s = wire.message([*enumerate(config, 1), *sizes])  # type: ignore[list-item]
  node.attr["has_side_effect"].b = False
  for key, each in ("operand", signature.inputs), ("result", signature.outputs):
    types = [attrs.type_number(x) for arg in each for x in arg.types(values)]
    node.attr[f"{key}_dtypes"].list.SetInParent()
    node.attr[f"{key}_dtypes"].list.type.extend(types)
  node.attr["result_shapes"].list.SetInParent()
  for shape in outputs:
    node.attr["result_shapes"].list.shape.add(dim=[{"size": x} for x in shape])
  with _compiling:
    if name not in _compiled:
      _ask(adapter.opkit_xla_start, context, target)
      op.entry.serve_xla(op, adapter, name)
      _compiled.add(name)
  data = node.SerializeToString()
  _ask(adapter.opkit_xla_emit, context, device, data, c_size_t(len(data)))


def _compute(name: str, device: bytes, kernel: int, address: int) -> None:
  (op, load), context, code = _ops[name], c_void_p(address), _UNIMPLEMENTED
  try:
    if obstacle := op.obstacle():
      message = f"XLA cannot run {name}, as {obstacle}. "
      message += "Call it outside jit_compile=True."
    else:
      return _compile(name, load(), device, kernel, context)
  except ValueError as error:
    code, message = _INVALID_ARGUMENT, f"{name}: {error}"
  except BaseException as error:  # Nothing may be raised into TensorFlow.
    message = f"XLA cannot run {name}. {error or repr(error)}"
  status = _do("NewStatus", result=c_void_p)
  _do("SetStatus", status, code, message.encode(errors="replace"))
  _do("OpKernelContext_Failure", context, status)
  _do("DeleteStatus", status)


def registered_kernels(names: Collection[str]) -> set[tuple[str, str]]:
  """Returns the op and the device of each kernel that those ops have, at least.

  Call it once for a whole library. TensorFlow 2.22 copies its registry of kernels at
  the first query after each registration.
  """
  lists = (
    [_read_buffer("GetAllRegisteredKernels")]
    if len(names) > _MANY_OPS
    else [_read_buffer("GetRegisteredKernelsForOp", x.encode()) for x in names]
  )
  found = kernel_def_pb2.KernelList.FromString(b"".join(lists))
  return {(kernel.op, kernel.device_type) for kernel in found.kernel}


def serve(
  name: str,
  op: Op,
  adapter: Callable[[], ctypes.CDLL],
  present: Collection[tuple[str, str]],
) -> None:
  """Has XLA, and what it has compiled already, run an op for TensorFlow's `name`.

  `present` is from `registered_kernels`.
  """
  _ops[name] = op, adapter
  if name in _compiled:
    op.entry.serve_xla(op, adapter(), name)
  for device in (
    [b"XLA_CPU_JIT"] if op.entry.obstacle else [b"XLA_CPU_JIT", b"XLA_GPU_JIT"]
  ):
    if (name, device.decode()) not in present:
      callbacks = (
        _Create(_create),
        _Compute(functools.partial(_compute, name, device)),
      )
      _callbacks.append(callbacks)
      builder = _do(
        "NewKernelBuilder",
        name.encode(),
        device,
        *callbacks,
        None,
        result=c_void_p,
      )
      _with_status("RegisterKernelBuilder", name.encode(), builder)


def served(name: str) -> Op | None:
  """Returns the portable op that TensorFlow has under a name, if any."""
  return _ops[name][0] if name in _ops else None
