"""A portable op as an operator of PyTorch: its schema, its shapes and its batches.

An operator's arguments are the op's inputs, and then the attrs that a caller gives.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch

from . import abi, attrs, functions, gradients, shapes, signatures
from .portable_op import Op

UNKNOWN_RANK = [abi.UNKNOWN + 1]  # A shape attr. A schema's ints go no lower.

_ALGEBRA = shapes.Algebra(torch.sym_min, torch.sym_max)
_KINDS = {
  "bool": "bool",
  "float": "float",
  "int": "int",
  "shape": "int[]",
  "string": "str",
  "type": "ScalarType",
}


def type_name(dtype: Any) -> str:
  """Returns "float32" for torch.float32, and for that name."""
  return str(dtype).removeprefix("torch.")


def dtype_of(name: Any) -> Any:
  """The other way."""
  if not isinstance(
    dtype := getattr(torch, type_name(name), None), torch.dtype
  ):
    raise TypeError(f"PyTorch has no type {name!r}")
  return dtype


def _schema(op: Op) -> str:
  def form(kind: str, is_list: object) -> str:
    return f"{kind}[]" if is_list else kind

  signature, arguments = op.signature, {}
  for arg in signature.inputs:
    rank = op.constants.get(arg.name)
    arguments[arg.name] = (
      form("Tensor", arg.is_list) if rank is None else form("SymInt", rank)
    )
  for name in signature.given_attrs:
    attr = signature.attrs[name]
    arguments[name] = form(_KINDS[attr.kind], attr.is_list)
  listed = (
    f"{kind} {signatures.identifier(x)}" for x, kind in arguments.items()
  )
  results = (form("Tensor", arg.is_list) for arg in signature.outputs)
  return f"({', '.join(listed)}) -> ({', '.join(results)})"


class Operator:
  """An op that PyTorch knows.

  Attributes:
    op: The op.
    tracked: The operator.
    untracked: The same kernel, for a call that nothing records or differentiates.
    names: Those of its arguments.
    traced: The inputs that are tensors.
  """

  def __init__(self, op: Op, library: Any, adapter: ctypes.CDLL) -> None:
    assert op.entry
    self.op, name = op, signatures.function_name(op.name)
    self.traced = [x for x in op.signature.inputs if x.name not in op.constants]
    self.names = [
      *(x.name for x in op.signature.inputs),
      *op.signature.given_attrs,
    ]
    # The namespace has attributes of its own, such as `name`.
    names = [signatures.raw_name(op.name), f"{name}_untracked"]
    tags = [torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout]
    for each in names:
      library.define(each + _schema(op), tags=tags)
    adapter.opkit_torch_serve.restype = ctypes.c_char_p
    if message := adapter.opkit_torch_serve(
      *(text.encode() for text in (library.ns, *names)),
      ctypes.byref(op.entry[0]),
      ctypes.c_void_p(op.entry[1]),
    ):
      raise RuntimeError(message.decode(errors="replace"))
    space = getattr(torch.ops, library.ns)
    self.tracked, self.untracked = (getattr(space, x).default for x in names)
    library.impl(names[1], torch.library.fallthrough_kernel, "Autograd")
    for each in self.tracked, self.untracked:
      torch.library.register_fake(each, self._fake, lib=library)
    torch.library.register_vmap(self.tracked, self._on_batch, lib=library)

  def named(self, arguments: Sequence[Any]) -> dict[str, Any]:
    """Returns the arguments by name, with each input as a list."""
    found = dict(zip(self.names, arguments, strict=True))
    for arg in self.op.signature.inputs:
      found[arg.name] = found[arg.name] if arg.is_list else [found[arg.name]]
    return found

  def tensors(self, named: dict[str, Any]) -> list[Any]:
    """Returns the tensors among the arguments."""
    return [tensor for arg in self.traced for tensor in named[arg.name]]

  def arguments(
    self, named: dict[str, Any], tensors: Sequence[Any]
  ) -> list[Any]:
    """The other way from `named`, with other tensors."""
    rest, found = iter(tensors), dict(named)
    for arg in self.traced:
      found[arg.name] = [next(rest) for _ in named[arg.name]]
    for arg in self.op.signature.inputs:
      found[arg.name] = found[arg.name] if arg.is_list else found[arg.name][0]
    return [found[name] for name in self.names]

  def outputs(self, result: Any) -> list[list[Any]]:
    """Returns each output of the operator as a list."""
    args = self.op.signature.outputs
    pairs = zip(args, result if args[1:] else [result], strict=True)
    return [list(each) if arg.is_list else [each] for arg, each in pairs]

  def result(self, outputs: Sequence[Sequence[Any]]) -> Any:
    """The other way."""
    pairs = zip(self.op.signature.outputs, outputs, strict=True)
    found = tuple(list(each) if arg.is_list else each[0] for arg, each in pairs)
    return found if found[1:] else found[0]

  def values(self, named: dict[str, Any]) -> dict[str, Any]:
    """Returns all attrs, as attrs.py has them."""
    types = {
      x.name: [type_name(t.dtype) for t in named[x.name]] for x in self.traced
    }
    found = functions.implied_attrs(self.op, types)
    for name in self.op.signature.given_attrs:
      attr = self.op.signature.attrs[name]
      items = [
        _attr_item(attr, x)
        for x in (named[name] if attr.is_list else [named[name]])
      ]
      found[name] = items if attr.is_list else items[0]
    return found

  def _shapes(
    self, named: dict[str, Any], values: dict[str, Any], size: Any
  ) -> list[Any]:
    known, constants = list[Any](), {}
    for arg in self.op.signature.inputs:
      if (rank := self.op.constants.get(arg.name)) is None:
        known += [list(map(size, tensor.shape)) for tensor in named[arg.name]]
      else:
        sizes = named[arg.name][0] if rank else named[arg.name]
        constants[len(known)] = list(map(size, sizes))
        known.append([len(sizes)] * rank)
    return shapes.infer(self.op, values, known, constants, _ALGEBRA)

  def _fake(self, *arguments: Any) -> Any:
    op, named = self.op, self.named(arguments)
    with functions.naming(op):
      op.check(values := self.values(named))
      args = [arg for arg in op.signature.outputs for _ in arg.types(values)]
      for size in (
        (lambda x: x),
        int,
      ):  # The second compiles for these sizes alone.
        found = self._shapes(named, values, size)
        fixed = [
          x
          for x, arg in zip(found, args, strict=True)
          if arg.name not in op.dynamic
        ]
        if all(map(shapes.is_whole, fixed)):
          break
      shapes.require_whole(fixed)
      if any(shape is None for shape in found):
        raise ValueError("to be compiled, each DynamicOutput needs a rank")
    names = [name for arg in op.signature.outputs for name in arg.types(values)]
    device = next((tensor.device for tensor in self.tensors(named)), "cpu")
    made = [
      torch.empty(
        [
          torch.library.get_ctx().new_dynamic_size() if x is None else x
          for x in shape
        ],
        dtype=dtype_of(name),
        device=device,
      )
      for shape, name in zip(found, names, strict=True)
    ]
    return self.result(
      [*gradients.grouped(op.signature.outputs, values, made).values()]
    )

  def _on_batch(self, info: Any, axes: Sequence[Any], *arguments: Any) -> Any:
    named, by_name = self.named(arguments), self.named(axes)
    count, tensors = info.batch_size, []
    for arg in self.traced:
      along = by_name[arg.name] or [None] * len(named[arg.name])
      for x, axis in zip(named[arg.name], along, strict=True):
        tensors.append(
          x.expand(count, *x.shape) if axis is None else x.movedim(axis, 0)
        )
    if self.op.is_elementwise:
      return self.tracked(*self.arguments(named, tensors)), 0
    rows = [
      self.outputs(
        self.tracked(*self.arguments(named, [x[i] for x in tensors]))
      )
      for i in range(count)
    ]
    outputs = (zip(*each, strict=True) for each in zip(*rows, strict=True))
    return self.result([list(map(torch.stack, each)) for each in outputs]), 0


def _attr_item(attr: attrs.Attr, item: Any) -> Any:
  if attr.kind == "shape":
    return None if list(item) == UNKNOWN_RANK else tuple(item)
  if attr.kind == "string":
    return item.encode() if isinstance(item, str) else item
  return type_name(item) if attr.kind == "type" else item
