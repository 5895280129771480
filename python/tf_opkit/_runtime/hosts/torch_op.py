"""A portable op as an operator of PyTorch: its kernel, its shapes and its batches."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import torch

from ..opdef import signatures
from ..portable import arguments, batches, functions, gradients, shapes
from ..portable.portable_op import Op
from . import torch_arguments, torch_schema

NAMESPACE = "opkit"

_ALGEBRA = shapes.Algebra(torch.sym_min, torch.sym_max)


@functools.cache  # PyTorch forgets the operators of one that is freed.
def library_of(namespace: str) -> Any:
  """Returns what registers our operators in a namespace."""
  return torch.library.Library(namespace, "FRAGMENT")


def _key_compiled_code(name: str, digest: str) -> None:
  """Has torch.compile's caches on disk tell one build of an op from another."""
  config, start = torch.compiler.config, f"{NAMESPACE}::{name}="
  tags = config.cache_key_tag.split()
  if start + digest not in tags:
    others = [tag for tag in tags if not tag.startswith(start)]
    config.cache_key_tag = " ".join(sorted([*others, start + digest]))


class Operator:
  """An op that PyTorch knows. Each build that keeps its schema takes it over.

  Attributes:
    op: The latest build of the op.
    tracked: The operator.
    untracked: The same kernel, for a call that nothing records or differentiates.
    names: Those of its arguments.
    traced: The inputs that are tensors.
  """

  def __init__(
    self, op: Op, digest: str, adapter: ctypes.CDLL, version: int
  ) -> None:
    """Defines the operator. `version` counts the op's earlier schemas."""
    self._adapter, self._version = adapter, version
    self._take(op, digest)
    # PyTorch cannot change a schema that is in use.
    library = library_of(
      f"{NAMESPACE}_changed{version}" if version else NAMESPACE
    )
    names = [name := signatures.raw_name(op.name), f"{name}.untracked"]
    tags = [torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout]
    for each in names:
      library.define(each + torch_schema.text(op), tags=tags)
    adapter.opkit_torch_serve.restype = ctypes.c_char_p
    if message := adapter.opkit_torch_serve(
      *(text.encode() for text in (library.ns, *names)),
      *op.entry.pointers(),
    ):
      raise RuntimeError(message.decode(errors="replace"))
    packet = getattr(getattr(torch.ops, library.ns), name)
    self.tracked, self.untracked = packet.default, packet.untracked
    library.impl(names[1], torch.library.fallthrough_kernel, "Autograd")
    for each in self.tracked, self.untracked:
      torch.library.register_fake(each, self._fake, lib=library)
    torch.library.register_vmap(self.tracked, self._on_batch, lib=library)

  def _take(self, op: Op, digest: str) -> None:
    self.op, self._digest = op, digest
    self.traced = [x for x in op.signature.inputs if x.name not in op.constants]
    self.names = functions.argument_names(op)
    self._defaults = torch_schema.defaults(op)

  def completed(self, given: Sequence[Any]) -> Sequence[Any]:
    """Adds the last arguments, which PyTorch drops where they equal their defaults."""
    missing = len(self.names) - len(given)
    return (*given, *self._defaults[-missing:]) if missing else given

  def replace(self, op: Op | None, digest: str) -> None:
    """Runs another build's op from now on, or with None raises an error."""
    if not hasattr(self._adapter, "opkit_torch_replace"):
      raise ValueError("has changed since it was loaded. Restart Python.")
    self._adapter.opkit_torch_replace(
      self.op.entry.pointers()[1],
      *(op.entry.pointers() if op else (None, None)),
    )
    self._take(op or self.op, digest)

  def named(self, given: Sequence[Any]) -> dict[str, Any]:
    """Returns the arguments by name, with each input as a list."""
    found = dict(zip(self.names, self.completed(given), strict=True))
    for arg in self.op.signature.inputs:
      found[arg.name] = found[arg.name] if arg.is_list else [found[arg.name]]
    return found

  def tensors(self, named: dict[str, Any]) -> list[Any]:
    """Returns the tensors among the arguments."""
    return [tensor for arg in self.traced for tensor in named[arg.name]]

  def arguments(
    self, named: dict[str, Any], tensors: Sequence[Any]
  ) -> list[Any]:
    """Undoes `named`, with other tensors."""
    rest, found = iter(tensors), dict(named)
    for arg in self.traced:
      found[arg.name] = [next(rest) for _ in named[arg.name]]
    for arg in self.op.signature.inputs:
      found[arg.name] = found[arg.name] if arg.is_list else found[arg.name][0]
    return [found[name] for name in self.names]

  def check(self, *given: Any) -> dict[str, Any]:
    """Returns all attrs, as attrs.py has them, or raises for a caller's mistake."""
    with arguments.naming(self.op):
      named = self.named(given)
      devices = {t.device: x.name for x in self.traced for t in named[x.name]}
      if len(devices) > 1:
        places = (f"{name} is on {device}" for device, name in devices.items())
        raise ValueError(f"{', and '.join(places)}. Move them to one device")
      return torch_arguments.attr_values(self.op, self.completed(given))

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

  def _forms(self, *given: Any) -> list[tuple[Any, Any]]:
    """Returns each output's shape and type. A size that depends on data is None."""
    op, named, values = self.op, self.named(given), self.check(*given)
    args = [arg for arg in op.signature.outputs for _ in arg.types(values)]
    with arguments.naming(op):
      # The second compiles for these sizes alone.
      for size in (lambda x: x), int:
        found = self._shapes(named, values, size)
        pairs = zip(found, args, strict=True)
        fixed = [x for x, arg in pairs if arg.name not in op.dynamic]
        if all(map(shapes.is_whole, fixed)):
          break
      shapes.require_whole(fixed)
      if any(shape is None for shape in found):
        raise ValueError("to be compiled, each DynamicOutput needs a rank")
      names = [x for arg in op.signature.outputs for x in arg.types(values)]
      return list(zip(found, map(torch_arguments.dtype_of, names), strict=True))

  def _result(self, given: Sequence[Any], tensors: Sequence[Any]) -> Any:
    outputs = self.op.signature.outputs
    grouped = gradients.grouped(outputs, self.check(*given), tensors)
    return functions.result(self.op, list(grouped.values()))

  def _fake(self, *given: Any) -> Any:
    if self._version and torch.compiler.is_exporting():
      raise ValueError(
        f"{self.op.name}: its declaration has changed in this process, so no other "
        "could load this export. Restart Python"
      )
    _key_compiled_code(self.op.name, self._digest)
    device = next((x.device for x in self.tensors(self.named(given))), "cpu")
    made = [
      torch.empty(
        [
          torch.library.get_ctx().new_dynamic_size() if x is None else x
          for x in shape
        ],
        dtype=dtype,
        device=device,
      )
      for shape, dtype in self._forms(*given)
    ]
    return self._result(given, made)

  def _on_batch(self, info: Any, axes: Sequence[Any], *given: Any) -> Any:
    op, named, by_name = self.op, self.named(given), self.named(axes)
    count, tensors, is_mapped = info.batch_size, [], []
    for arg in self.traced:
      along = by_name[arg.name] or [None] * len(named[arg.name])
      for x, axis in zip(named[arg.name], along, strict=True):
        tensors.append(
          x.expand(count, *x.shape) if axis is None else x.movedim(axis, 0)
        )
        is_mapped.append(axis is not None)
    # What is wrong with one item is said of that, as it is without vmap.
    item = self.arguments(named, [x.new_empty(x.shape[1:]) for x in tensors])
    items = [op.batched.get(x.name) for x in self.traced for _ in named[x.name]]
    if (not op.summed or batches.are_sums_unused()) and batches.can_add_axis(
      items, [x.ndim - 1 for x in tensors], is_mapped
    ):
      parts = zip(items, self.tensors(named), tensors, strict=True)
      whole = [own if rank is None else x for rank, own, x in parts]
      try:
        result = self.call(*self.arguments(named, whole))
      except (RuntimeError, ValueError):
        self._forms(*item)
        raise
      made = zip(
        op.signature.outputs, functions.outputs(op, result), strict=True
      )
      return result, functions.result(
        op, [[None if x.name in op.summed else 0] * len(y) for x, y in made]
      )
    if count == 0:
      empty = [
        tensors[0].new_empty([0, *(x or 0 for x in shape)], dtype=dtype)
        for shape, dtype in self._forms(*item)
      ]
      return self._result(item, empty), 0
    rows = [
      functions.outputs(op, self.call(*self.arguments(named, each)))
      for each in zip(*(x.unbind() for x in tensors), strict=True)
    ]
    found = [list(zip(*each, strict=True)) for each in zip(*rows, strict=True)]
    for arg, each in zip(op.signature.outputs, found, strict=True):
      if arg.name in op.dynamic and any(
        x.shape != items[0].shape for items in each for x in items
      ):
        raise ValueError(
          f"{op.name}: the size of {arg.name} differs between the items of the batch, "
          "so vmap cannot stack them. Use a loop"
        )
    return functions.result(op, [list(map(torch.stack, x)) for x in found]), 0

  def call(self, *given: Any) -> Any:
    """Calls the operator, with the message of every host for a caller's mistake."""
    try:
      return self.tracked(*given)
    except RuntimeError:
      self.check(*given)
      raise
